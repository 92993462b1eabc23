"""`nrd reservoir`: its settings, its stages and its report."""
