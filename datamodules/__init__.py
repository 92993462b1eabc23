"""The abstraction, the episode store and the Lightning DataModule over it."""
