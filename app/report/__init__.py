"""The report: its figures, its verdict, its pictures and its page."""
