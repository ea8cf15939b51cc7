"""A user's organ map, read by the names that TotalSegmentator, MOOSE and people give organs."""

import re
from collections.abc import Sequence

import numpy as np

from petjoint.model.errors import PetjointError
from petjoint.model.patch import Patch, box_between, box_start
from petjoint.model.region import Region
from petjoint.model.wording import listed

# A name must match whole, so that liver_tumor and kidney_cyst_left are no organs.
_NAMES = {
    "brain": "brain",
    "parotid gland": "parotid( glands?)?",
    "submandibular gland": "submandibular( glands?)?",
    "salivary glands": "salivary( glands?)?",
    "lung": "lungs?( (upper|middle|lower) lobe)?",
    "heart": "(heart )?(myocardium|atrium|ventricle)|heart",
    "liver": "liver",
    "spleen": "spleen",
    "stomach": "stomach",
    "kidney": "kidneys?",
    "bladder": "(urinary )?bladder",
    "prostate": "prostate",
    "spine": r"vertebrae?( [ctls] ?\d+| body)?|sacrum|spine",
    "bowel": "(small |large )?(bowel|intestines?)|duodenum|colon|rectum",
    "blood pool": "aorta|(inferior|superior) vena cava|pulmonary (artery|vein)",
}
_PAIRED = ("parotid gland", "submandibular gland", "lung", "kidney")


def mapped_organs(regions: Sequence[Region], midline_vox: float) -> dict[str, Patch]:
    """A mask for each organ that the regions name. A pair that shares a name is parted at the midline."""
    parts: dict[str, list[np.ndarray]] = {}
    for region in regions:
        words = re.findall(r"[a-z0-9]+", region.name.lower())
        name = " ".join(word for word in words if word not in ("left", "right"))
        organ = next((organ for organ, pattern in _NAMES.items() if re.fullmatch(pattern, name)), None)
        if organ is None or region.is_empty:
            continue
        voxels = np.argwhere(region.mask.values) + box_start(region.mask.box)
        if organ not in _PAIRED:
            parts.setdefault(organ, []).append(voxels)
            continue
        is_right = voxels[:, 0] > midline_vox
        if {"left", "right"} & set(words):
            is_right[:] = "right" in words
        for side, own in ("left", voxels[~is_right]), ("right", voxels[is_right]):
            if len(own):
                parts.setdefault(f"{side} {organ}", []).append(own)
    if regions and not parts:
        raise PetjointError(
            f"The organ map names no organ in the scan: it has {listed([r.title for r in regions], 6)}. "
            "Give its labels names such as liver and kidney_left, in a .tsv beside it with the columns index "
            "and name."
        )
    return {organ: _mask_of(np.vstack(voxels)) for organ, voxels in parts.items()}


def _mask_of(voxels: np.ndarray) -> Patch:
    start, stop = voxels.min(axis=0), voxels.max(axis=0) + 1
    values = np.zeros(stop - start, bool)
    values[tuple((voxels - start).T)] = True
    return Patch(box_between(start, stop), values)
