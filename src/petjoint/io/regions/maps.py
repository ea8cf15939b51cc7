"""Regions in label maps and probability maps."""

import math
from collections.abc import Iterator, Mapping
from itertools import pairwise

import numpy as np

from petjoint.io.regions.placement import Drawing
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image
from petjoint.model.patch import Patch, box_around, box_shape, box_start
from petjoint.model.region import no_voxels

MAX_REGIONS = 20_000
MAX_REGION_VOXELS = 2_000_000_000
"""The most that the boxes around all the regions of a file may hold together."""

_ROUNDING = 0.01
# Scaled integers miss a label by half a step, which with 8 bits is this share of the largest.
_HALF_STEP, _WIDEST_MISS = 1 / 500, 0.3
# Resampling by splines takes fractions this far past 0 and 1.
_OVERSHOOT = 0.2
_FAINTEST_FRACTION = 1e-4
# A scan stored as integers has at least this many values, each scattered over this share of it.
_SCAN_LEVELS, _SCAN_SCATTER = 100, 0.4
# Shared over joint volume, above which a mask's volumes are copies; less will do if they match the frames.
_COPY_OVERLAP, _FRAME_COPY_OVERLAP = 0.99, 0.5


def map_drawings(image: Image, names: Mapping[int, str], frames: int) -> Iterator[Drawing]:
    """The labels of a 3D image, or the volumes of a 4D one, for a scan with that many frames."""
    data = image.data.reshape(*image.data.shape[:3], -1) if image.data.ndim == 3 else image.data
    if data.shape[3] == 1:
        patches = _volume_regions(_occupied(data[..., 0]))
    else:
        volumes = [_fractions(_occupied(volume)) for volume in np.moveaxis(data, 3, 0)]
        _refuse_copies(volumes, _FRAME_COPY_OVERLAP if len(volumes) == frames else _COPY_OVERLAP)
        patches = enumerate(volumes, 1)
    for label, patch in patches:
        yield Drawing(label, names.get(label, ""), patch, image.affine, data.shape[:3])


def label_patches(volume: np.ndarray) -> dict[int, Patch]:
    return dict(_volume_regions(_occupied(volume)))


def _occupied(volume: np.ndarray) -> Patch:
    """The box of the values that are not 0. NaN is what some tools write outside every region."""
    used = volume != 0
    if not used.any():
        return no_voxels()
    box = box_around(used)
    values = volume[box]
    if values.dtype.kind == "f" and np.isnan(values.max()):
        return _occupied(np.where(np.isnan(volume), 0, volume))
    return Patch(box, values.view(np.uint8) if values.dtype == bool else values)


def _volume_regions(volume: Patch) -> Iterator[tuple[int, Patch]]:
    values = volume.values
    least, most = float(values.min()), float(values.max())
    if least >= -_ROUNDING and most < 2**53:
        # Transposed where that walks the memory in order.
        turn = (lambda array: array.T) if values.strides[0] < values.strides[2] else (lambda array: array)
        labels = np.empty(turn(values).shape, np.min_scalar_type(round(most)))
        for plane, rounded in zip(turn(values), labels, strict=True):
            rounded[...] = np.rint(plane) if values.dtype.kind == "f" else plane
            if values.dtype.kind == "f" and np.abs(plane - rounded).max() > _ROUNDING:
                break
        else:
            return _labelled(Patch(volume.box, turn(labels)))
    if least >= -_OVERSHOOT and most <= 1 + _OVERSHOOT:
        return iter([(1, _fractions(volume))])
    if most < 2**53 and _are_scaled_labels(np.unique(values)):
        return _volume_regions(Patch(volume.box, np.rint(values)))
    raise PetjointError(
        f"The regions' values, from {least:g} to {most:g}, are neither whole labels from 0 up nor fractions "
        "from 0 to 1. Check that this is the region file, and resample labels by nearest neighbour only."
    )


def _are_scaled_labels(levels: np.ndarray) -> bool:
    """Interpolated labels are told apart by having several levels near one whole number."""
    labels = np.rint(levels)
    is_near = np.abs(levels - labels).max() <= min(_HALF_STEP * levels[-1], _WIDEST_MISS)
    return bool(labels[0] >= 0 and is_near and np.diff(labels).all())


def _labelled(volume: Patch) -> Iterator[tuple[int, Patch]]:
    from scipy import ndimage

    labels, most = volume.values, int(volume.values.max())
    numbers = np.arange(most + 1) if most <= MAX_REGIONS else np.union1d(labels[labels > 0], [0])
    if most > MAX_REGIONS:
        labels = np.searchsorted(numbers, labels)
    if labels.flags.f_contiguous:
        found = [box and box[::-1] for box in ndimage.find_objects(labels.T)]
    else:
        found = ndimage.find_objects(labels)
    boxes = {index: box for index, box in enumerate(found, 1) if box}
    voxels = sum(math.prod(box_shape(box)) for box in boxes.values())
    scattered = len(boxes) >= _SCAN_LEVELS and voxels > _SCAN_SCATTER * len(boxes) * labels.size
    if scattered or len(boxes) > MAX_REGIONS or voxels > MAX_REGION_VOXELS:
        raise PetjointError(
            f"The region image has {len(boxes)} different values, too many or too scattered to be labels. "
            "Check that it is not a scan, and store probabilities as fractions from 0 to 1."
        )
    for index, box in boxes.items():
        yield int(numbers[index]), Patch.at(box_start(volume.box) + box_start(box), labels[box] == index)


def _fractions(volume: Patch) -> Patch:
    values = volume.values.astype(np.float32)
    least, most = float(values.min()), float(values.max())
    # A mask may be stored as 0 and 255, or as 0 and its label.
    if 1 + _ROUNDING < most < math.inf and ((values == 0) | (values == np.float32(most))).all():
        return Patch(volume.box, values > 0)
    if least < -_OVERSHOOT or most > 1 + _OVERSHOOT:
        raise PetjointError(
            f"A volume of the 4D region image has values from {least:g} to {most:g}. Each volume is one "
            "region, not a time, and holds fractions from 0 to 1. Give labels as one 3D image."
        )
    values[values < _FAINTEST_FRACTION] = 0
    return Patch(volume.box, np.minimum(values, 1, out=values))


def _refuse_copies(volumes: list[Patch], overlap: float) -> None:
    def alike(first: Patch, second: Patch) -> bool:
        shared = np.minimum(first.values, second.within(first.box)).sum(dtype=float)
        return shared > overlap * (first.values.sum(dtype=float) + second.values.sum(dtype=float) - shared)

    if all(alike(*pair) for pair in pairwise(volumes)):
        raise PetjointError(
            f"The {len(volumes)} volumes of the region image overlap like copies, one for each time frame. "
            "Its volumes are regions, not times: give one 3D mask, which then holds for every frame."
        )
