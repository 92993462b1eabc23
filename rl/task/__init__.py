"""The parts that a task is assembled from.

Shapes: B episodes, N cases, R readings, A action channels, C controls.
"""
