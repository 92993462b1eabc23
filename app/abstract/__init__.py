"""`nrd abstract`: the search for the smallest abstraction that predicts what the task needs."""
