"""The results of a robot study. Each is declared once, beside the function that makes it."""
