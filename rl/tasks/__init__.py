"""The shipped tasks, each assembled from an interface, an objective and a protocol."""
