"""`nrd refine`: replay the policy in the simulator, learn from what happened, and repeat."""
