"""The verbs of `moorage sim`."""
