"""One file for each of the descheduler's plugins."""
