"""Figures that are read against a threshold."""


def against(value: float, limit: float, decimals: int = 0) -> str:
    """The value's size, with more decimals if these would put it on the limit: 29.6 against 30."""
    size = round(abs(value), 6)
    while size != limit and round(size, decimals) == limit:
        decimals += 1
    return f"{size:.{decimals}f}"
