"""Units of uptake, and the facts that convert between them."""
