"""The shipped tasks, each beside its classical controller."""
