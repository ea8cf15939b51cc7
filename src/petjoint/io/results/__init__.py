"""What the commands store, and reading it back."""
