"""What `describe` prints for each kind, as lines in which a tab ends a cell."""
