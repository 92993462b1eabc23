"""The search for the smallest abstraction that predicts what the task needs."""
