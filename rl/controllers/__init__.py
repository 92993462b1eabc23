"""Controllers: from what a robot knows to its next action."""
