"""Joining a page's change to a review that may have moved on since, as in another tab."""

from collections import Counter
from collections.abc import Sequence

from petjoint.model.edits import Edit


def rebased(before: Sequence[Edit], after: Sequence[Edit], current: Sequence[Edit]) -> tuple[Edit, ...]:
    """`current`, changed as `before` was to give `after`. A change that it has already is not made twice."""
    if tuple(current) in (tuple(before), tuple(after)):
        return tuple(after)
    was, wanted, now = Counter(before), Counter(after), Counter(current)
    kept = _without_last(current, (was - wanted) - (was - now))
    fresh = (wanted - was) - (now - was)
    return (*kept, *_without_last(after[::-1], wanted - fresh)[::-1])


def _without_last(edits: Sequence[Edit], unwanted: Counter[Edit]) -> list[Edit]:
    kept = []
    for edit in reversed(edits):
        unwanted[edit] -= 1
        if unwanted[edit] < 0:
            kept.append(edit)
    return kept[::-1]
