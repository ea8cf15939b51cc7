"""Regions picked and merged by the names, labels and runs of labels that users type."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from petjoint.model.errors import PetjointError
from petjoint.model.patch import Patch, box_between, box_start
from petjoint.model.region import Region, no_voxels
from petjoint.model.wording import listed

Choice = str | int | Iterable[str | int]
"""Names, labels and runs of labels: "cerebellum", "8,47,1000-1035", or a list of those."""
Merges = str | Sequence[str] | Mapping[str, Choice]
"""Each is "NAME=A,B", or an item of a mapping from the new name to its parts."""

LISTED_REGIONS = 12


def split_choice(source: str | Path) -> tuple[Path, list[str]]:
    """The file of FILE:NAME,NAME and its names, of which a plain path has none."""
    path, _, wanted = str(source).rpartition(":")
    if not path or not Path(path).expanduser().exists() or Path(source).expanduser().exists():
        return Path(source), []
    return Path(path), [name.strip() for name in wanted.split(",")]


def picked(regions: Sequence[Region], choice: Choice, holder: str) -> list[Region]:
    """The regions that answer to the choice, in their own order. `holder` says whose they are."""
    wanted: set[Region] = set()
    for text in (
        map(str, choice) if isinstance(choice, Iterable) and not isinstance(choice, str) else [str(choice)]
    ):
        # A name may itself hold a comma.
        for word in [text] if _answering(regions, text) else re.split("[,;]", text.strip(",; ")):
            if not (found := _answering(regions, word)):
                titles = listed([region.name or str(region.label) for region in regions], LISTED_REGIONS)
                raise PetjointError(f"{holder} has no region {word.strip()!r}. Choose among {titles}.")
            wanted.update(found)
    if not wanted:
        raise PetjointError("The list of regions is empty. Give at least one name or label.")
    return [region for region in regions if region in wanted]


def _answering(regions: Sequence[Region], word: str) -> list[Region]:
    word = word.strip().casefold()
    run = re.fullmatch(r"(\d{1,18})(?:\s*[-–]\s*(\d{1,18}))?", word)
    labels = range(int(run[1]), int(run[2] or run[1]) + 1) if run else range(0)
    return [
        region for region in regions if word and (word == region.name.casefold() or region.label in labels)
    ]


def merged(regions: Sequence[Region], merges: Merges) -> list[Region]:
    """Each merged region takes the label and the place of its first part."""
    if isinstance(merges, Mapping):
        pairs = list(merges.items())
    else:
        pairs = [_split(text) for text in ([merges] if isinstance(merges, str) else merges or ())]
    wholes: dict[Region, Region] = {}
    merged_into: dict[Region, str] = {}
    for name, choice in pairs:
        parts = picked(regions, choice, f"Cannot merge into {name}: the region file")
        for part in parts:
            if part in merged_into:
                raise PetjointError(
                    f"{part.title} is merged into both {merged_into[part]} and {name}. Give it to one."
                )
            merged_into[part] = name
        wholes[parts[0]] = Region(
            parts[0].label, name, _united([part.fractions for part in parts if not part.is_empty])
        )
    return [wholes.get(region, region) for region in regions if region in wholes or region not in merged_into]


def _split(text: str) -> tuple[str, Choice]:
    name, _, parts = (side.strip() for side in text.partition("="))
    if not (name and parts):
        raise PetjointError(f"Cannot read the merge {text!r}. Give a name and its parts, as cerebellum=8,47.")
    return name, parts


def _united(patches: Sequence[Patch]) -> Patch:
    if not patches:
        return no_voxels()
    starts = np.array([box_start(patch.box) for patch in patches])
    start, stop = starts.min(axis=0), (starts + [patch.values.shape for patch in patches]).max(axis=0)
    values = np.zeros(stop - start, np.float32)
    for patch, first in zip(patches, starts - start, strict=True):
        values[box_between(first, first + patch.values.shape)] += patch.values
    return Patch.at(start, np.minimum(values, 1, out=values))
