"""Learners, which make a controller in the model."""
