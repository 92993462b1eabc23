"""For each kind of task, its cases and its scores."""
