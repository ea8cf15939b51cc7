"""A reviewer's changes to the lesions."""
