"""Answers as one self-contained HTML file."""
