"""Text, JUnit, Markdown and HTML for moorage's own answers."""
