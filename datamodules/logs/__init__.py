"""Logs as robots write them, turned into an episode store.

A file is read into tables on disk, a table is cut into runs, and a run into even segments.
"""
