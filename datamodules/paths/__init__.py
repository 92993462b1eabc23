"""A user's path: from the points in a file to a smooth, timed route. `docs/paths.md` has the rules.

Within this folder a position is a complex number x + iy, in m.
"""
