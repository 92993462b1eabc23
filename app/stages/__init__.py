"""The stages of a run. Each says why it has work to do, and does that work."""
