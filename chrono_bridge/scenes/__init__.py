"""Shipped scenes. They run under the simulator's Python 3.10 and import only from this folder."""
