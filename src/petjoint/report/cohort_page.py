"""index.html: a card for each scan of a batch, with its totals, its warnings and a link to its report."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from petjoint.lesions.estimates import SPILL_IN, TOO_SMALL
from petjoint.model.result import Result
from petjoint.model.units import Unit
from petjoint.report.page import render_page
from petjoint.report.pictures import projection
from petjoint.report.volumes import Shown

_SCANS_PER_PAGE = 300
_THUMBNAIL_PX = 200
# Nearly every whole body has these.
_USUAL_FLAGS = (TOO_SMALL, SPILL_IN)
_VOID_WEIGHT = 100
# In multiples of typical tissue: where the grey scale turns logarithmic, and the least that is black.
_KNEE_LEVELS, _LEAST_TOP_LEVELS = 3, 8

Card = Mapping[str, Any]


def thumbnail(result: Result) -> str:
    """The corrected image's coronal projection with its lesions, as a data URI."""
    shown = Shown.of(result)
    corrected = shown.images["corrected"]
    # This scale shows both the body and the inside of a hot tumour.
    greys = np.log1p(corrected.data.max(axis=1, keepdims=True).clip(0) / (_KNEE_LEVELS * shown.level))
    # What counts is drawn in front of what is excluded, which takes the label 1.
    counted = np.isin(shown.labels, [lesion.label for lesion in result.table])
    return projection(
        replace(corrected, data=greys),
        "coronal",
        top=max(1.15 * greys.max(), math.log1p(_LEAST_TOP_LEVELS / _KNEE_LEVELS)),
        labels=shown.labels * counted + (shown.labels > 0),
        muted=[1],
        size_px=_THUMBNAIL_PX,
    ).uri


def doubtful_first(cards: Sequence[Card]) -> list[Card]:
    """Failed scans, then those that are not reviewed by how much calls for a look, then the rest."""

    def rank(card: Card) -> tuple[bool, bool, bool, int]:
        is_settled = bool(card["reviewed"]) and not card["same_image_as"]
        return card["status"] != "failed", card["status"] == "waiting", is_settled, -_doubt_count(card)

    return sorted(cards, key=rank)


def _doubt_count(card: Card) -> int:
    if card["status"] != "done":
        return 0
    flags = [flag for flag, _ in card["flags"] if flag not in _USUAL_FLAGS]
    # Either puts the whole row in doubt, and so outweighs any number of remarks.
    is_void = bool(card["same_image_as"]) or card["count"] == 0
    return len(card["warnings"]) + len(flags) + (card["unit"] == Unit.UNKNOWN) + _VOID_WEIGHT * is_void


def cohort_pages(cards: Sequence[Card], notes: Sequence[str], table: str) -> Iterator[tuple[str, str]]:
    """Each page's file name and content, from the rows of scans.csv. `table` names the other table."""
    cards = doubtful_first(cards)
    counts = Counter(card["status"] for card in cards)
    counts["warned"] = sum(bool(card["warnings"]) for card in cards)
    counts["reviewed"] = sum(bool(card["reviewed"]) for card in cards)
    pages = math.ceil(len(cards) / _SCANS_PER_PAGE)
    names = ["index.html", *(f"index-{number}.html" for number in range(2, pages + 1))]
    for index, name in enumerate(names):
        scans = cards[index * _SCANS_PER_PAGE : (index + 1) * _SCANS_PER_PAGE]
        context = {"counts": counts, "notes": notes, "names": names, "own": name, "table": table}
        yield name, render_page("cohort.html", scans=scans, **context)
