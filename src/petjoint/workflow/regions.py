"""A user's own regions, from a file, an image or a list."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from petjoint.io.images.in_memory import as_image
from petjoint.io.regions import files as region_files
from petjoint.io.regions.names import stem_of
from petjoint.io.regions.placement import PlacedRegions
from petjoint.model.errors import PetjointError
from petjoint.model.image import AnyImage, Image, ImageSource
from petjoint.model.patch import Patch
from petjoint.model.region import Region
from petjoint.model.wording import listed
from petjoint.workflow.read import given_scan
from petjoint.workflow.region_choice import LISTED_REGIONS, picked, split_choice

RegionSource = ImageSource | list[Region] | tuple[Region, ...]

_UNNAMED = (
    "Some masks go by their place in the folder, as their files' names may be a patient's. To keep the "
    "names, list them as FOLDER:NAME,NAME."
)


class PrivatePath(str):
    """A region path whose files' names may be a patient's. They name a region only if they match `shown`."""

    shown: re.Pattern[str]


def regions_on(source: RegionSource, grid: Image) -> PlacedRegions:
    """Regions on the grid and in the axis order of an image, and notes on them.

    A list of `Region` has no position of its own, and must have been read for that same image.
    """
    if isinstance(source, (str, Path)):
        return region_files.read_regions(source, grid)
    if isinstance(source, AnyImage):
        return region_files.regions_of(as_image(source), grid)
    if not isinstance(source, (list, tuple)) or not all(isinstance(region, Region) for region in source):
        raise PetjointError(
            f"Cannot take regions from this {type(source).__name__}. Give a path, a nibabel or SimpleITK "
            "image, petjoint.Image(labels, scan.affine), or the list from petjoint.read_regions."
        )
    for region in source:
        if any(side.stop > size for side, size in zip(region.fractions.box, grid.data.shape, strict=False)):
            raise PetjointError(f"Region {region.title} was read for another grid. Read it for this scan.")
    return list(source), ()


def chosen_regions(source: RegionSource, grid: Image) -> PlacedRegions:
    """Like `regions_on`, but FILE:NAME,NAME picks a file's regions by name or label."""
    if not isinstance(source, (str, Path)):
        return regions_on(source, grid)
    path, names = split_choice(source)
    regions, notes = regions_on(path, grid)
    if names:
        return picked(regions, ",".join(names), str(path)), notes
    if isinstance(source, PrivatePath) and path.is_dir():
        stems = tuple(filter(None, map(stem_of, path.iterdir())))
        hidden = {
            each for each in regions if each.name.startswith(stems) and not source.shown.fullmatch(each.name)
        }
        regions = [replace(each, name="") if each in hidden else each for each in regions]
        notes += (_UNNAMED,) * bool(hidden)
    return regions, notes


def working_regions(source: RegionSource, scan: Image, working: Image) -> PlacedRegions:
    """`chosen_regions` in the working layout. A list was read for the scan's own axis order."""
    if not isinstance(source, (list, tuple)):
        return chosen_regions(source, working)
    listed_regions = regions_on(source, scan)[0]
    return [replace(each, fractions=each.fractions.moved(scan, working)) for each in listed_regions], ()


def without_missing_voxels(regions: list[Region], scan: Image) -> PlacedRegions:
    """The regions less the voxels where the scan is NaN, as a resliced one is beyond its field of view."""
    if not np.isnan(scan.data.min()):
        return regions, ()
    missing = np.isnan(scan.data)
    if scan.is_dynamic:
        # A curve follows the same voxels through every frame that has any.
        missing = missing[..., ~missing.all(axis=(0, 1, 2))].any(axis=3)
    kept, cut = [], []
    for region in regions:
        box, values = region.fractions.box, region.fractions.values
        kept.append(replace(region, fractions=Patch(box, values * ~missing[box])))
        if values[missing[box]].any():
            cut.append(region.title)
    return kept, (f"The scan's NaN voxels were left out of {listed(cut, LISTED_REGIONS)}.",) if cut else ()


def read_regions(path: ImageSource, scan: ImageSource) -> list[Region]:
    """Load a label map, probability map, RTSTRUCT or SEG, and place it on the scan by world position.

    FILE:NAME,NAME picks some of a file's regions. `measure` takes the list, but given the path itself it also
    notes what was resampled or cut off.

    Examples
    --------
    >>> [region.name for region in petjoint.read_regions("regions.nii.gz", "pet.nii.gz")]
    ['large', 'small', 'body']
    """
    return chosen_regions(path, given_scan(scan, {}))[0]
