"""The report. It only reads results: it loads no model, and runs no user's code."""
