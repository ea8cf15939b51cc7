"""Partial volume correction."""
