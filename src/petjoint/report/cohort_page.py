"""index.html: a card for each scan of a batch, with its totals, its warnings and a link to its report."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from petjoint.model.result import Result
from petjoint.report.page import render_page
from petjoint.report.pictures import projection
from petjoint.report.volumes import Shown

_SCANS_PER_PAGE = 300
_THUMBNAIL_PX = 200
# In multiples of typical tissue: where the grey scale turns logarithmic, and the least that is black.
_KNEE_LEVELS, _LEAST_TOP_LEVELS = 3, 8


def thumbnail(result: Result) -> str:
    """The corrected image's coronal projection with its lesions, as a data URI."""
    shown = Shown.of(result)
    corrected = shown.images["corrected"]
    # This scale shows both the body and the inside of a hot tumour.
    greys = np.log1p(corrected.data.max(axis=1, keepdims=True).clip(0) / (_KNEE_LEVELS * shown.level))
    return projection(
        replace(corrected, data=greys),
        "coronal",
        top=max(1.15 * greys.max(), math.log1p(_LEAST_TOP_LEVELS / _KNEE_LEVELS)),
        labels=shown.labels,
        muted=[lesion.label for lesion in result.excluded],
        size_px=_THUMBNAIL_PX,
    ).uri


def cohort_pages(rows: Sequence[Mapping[str, Any]], notes: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each page's file name and content, from the rows of scans.csv. Failed scans come first."""
    rows = sorted(rows, key=lambda row: row["status"] != "failed")
    counts = Counter(row["status"] for row in rows)
    counts["warned"] = sum(bool(row["warnings"]) for row in rows)
    pages = math.ceil(len(rows) / _SCANS_PER_PAGE)
    names = ["index.html", *(f"index-{number}.html" for number in range(2, pages + 1))]
    for index, name in enumerate(names):
        scans = rows[index * _SCANS_PER_PAGE : (index + 1) * _SCANS_PER_PAGE]
        yield name, render_page("cohort.html", scans=scans, counts=counts, notes=notes, names=names, own=name)
