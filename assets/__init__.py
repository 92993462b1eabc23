"""One trimmed run folder per shipped study."""
