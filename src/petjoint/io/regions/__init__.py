"""Region files."""
