"""Everything that talks to a real API server."""
