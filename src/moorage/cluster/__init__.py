"""The columnar state of a cluster: node table, pod index, selector counts and undo log."""
