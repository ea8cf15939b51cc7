"""What the names of the runs' folders say of time. The rest of a name may identify the patient."""

import re
from collections.abc import Sequence
from pathlib import Path

from petjoint.model.comparison import time_title

_COUNTED = "week|wk|day|month|cycle|visit|scan|pet|run|ses|session|timepoint|time|tp|t|follow-?up|fu"
_NAMED = "baseline|follow-?up|before|after|pre|post|interim|final"
# A number that runs on into another may be part of a date.
_TIME = re.compile(
    rf"(?i)(?<![^\W_])(({_COUNTED})[-_ ]?\d{{1,3}}(?![-_. ]\d)|{_NAMED})(?![^\W_])|^\d{{1,2}}$"
)


def run_ids(folders: Sequence[Path]) -> list[str]:
    """The times in the folders' names, or in those of their parents, if they tell all the runs apart."""
    for names in ([each.name for each in folders], [each.parent.name for each in folders]):
        times = [found[0] for found in map(_TIME.search, names) if found]
        if len(set(times)) == len(folders):
            return times
    return [time_title(time, len(folders)) for time in range(len(folders))]


def order_warnings(folders: Sequence[Path]) -> tuple[str, ...]:
    """Results hold no dates, so only their names can show that they are out of order."""
    names = list(map(str, folders))
    by_number = sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    if not names == sorted(names) != by_number:
        return ()
    return (
        "The runs are in the order of a pattern such as *, which puts 10 before 5. If that is not their "
        "order in time, list them one by one.",
    )
