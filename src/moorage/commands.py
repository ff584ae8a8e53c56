"""The read-only commands as Python functions."""
