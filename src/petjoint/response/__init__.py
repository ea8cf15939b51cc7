"""Change over time: alignment, matching and PERCIST."""
