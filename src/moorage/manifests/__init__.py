"""Files to objects and back, with source positions."""
