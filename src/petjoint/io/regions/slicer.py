"""3D Slicer's segmentations, which keep segments that overlap in separate layers."""

import re
from collections.abc import Iterator
from pathlib import Path

from petjoint.io.guards import parsing
from petjoint.io.regions.maps import label_patches
from petjoint.io.regions.placement import Drawing
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image
from petjoint.model.region import no_voxels

_HEADER_BYTES = 1 << 20


def read_segments(path: Path) -> list[tuple[str, int, int]]:
    """Each segment's name, layer and value. Other files have none."""
    if path.suffix.lower() not in (".nrrd", ".nhdr"):
        return []
    with parsing(path), path.open(encoding="utf-8", errors="replace") as file:
        header = file.read(_HEADER_BYTES).split("\n\n")[0]
        fields = dict(re.findall(r"^Segment(\d+_\w+):=(.*)$", header, re.MULTILINE))
        numbers = sorted({int(key.split("_")[0]) for key in fields})
        # Before version 4.11 each segment had a layer to itself, and stated neither that nor its value.
        is_old = not any(key.endswith("_LabelValue") for key in fields)
        return [
            (
                fields.get(f"{number}_Name", "").strip(),
                int(fields.get(f"{number}_Layer", number * is_old)),
                int(fields.get(f"{number}_LabelValue", 1)),
            )
            for number in numbers
        ]


def layered_drawings(image: Image, segments: list[tuple[str, int, int]]) -> Iterator[Drawing]:
    """Segments keep their values as labels or, where two share one, are all numbered in order."""
    layers = image.data if image.is_dynamic else image.data[..., None]
    if not all(0 <= layer < layers.shape[3] for _, layer, _ in segments):
        raise PetjointError("The segmentation lists more layers than it holds. Save it again from Slicer.")
    patches = [label_patches(layers[..., layer]) for layer in range(layers.shape[3])]
    are_distinct = len({value for *_, value in segments}) == len(segments)
    for number, (name, layer, value) in enumerate(segments, 1):
        patch = patches[layer].get(value, no_voxels())
        yield Drawing(value if are_distinct else number, name, patch, image.affine, layers.shape[:3])
