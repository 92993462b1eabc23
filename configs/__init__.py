"""One YAML file per shipped study, and the parts that they share."""
