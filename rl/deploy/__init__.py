"""A controller outside nrd: in the user's own loop, or as a file."""
