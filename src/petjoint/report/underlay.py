"""A CT or MR image on the viewer's grid, or a finer one of the same extent."""

import base64
import io
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from nibabel.affines import from_matvec
from scipy import ndimage

from petjoint.kernels.threads import parallel_map, slabs
from petjoint.model.image import Image
from petjoint.report.volumes import jpeg_sheet
from petjoint.restoration.body import sample

_MOST_VOXELS = 14_000_000
UNDERLAY_BYTES = 2_000_000
# Hounsfield units to greys: most go to soft tissue, and some to lung and bone.
_CT_CURVE = (-1000, -160, 240, 1200), (0, 40, 215, 255)


def pack_underlay(anatomy: Image, volumes: dict[str, Any]) -> dict[str, Any]:
    """The anatomy in fixed greys, for the volumes that `pack_volumes` gave."""
    in_plane = min(
        round(min(volumes["spacing_mm"][:2]) / anatomy.spacing_mm.min()),
        int(np.sqrt(_MOST_VOXELS / np.prod(volumes["shape"]))),
    )
    finer = np.maximum([in_plane, in_plane, 1], 1)
    shape = tuple((volumes["shape"] * finer).tolist())
    affine = _finer_affine(volumes, finer)
    to_anatomy = np.linalg.inv(anatomy.affine) @ affine
    low, high = np.nanquantile(sample(anatomy.data[::3, ::3, ::3]), [0.01, 0.995])
    curve = (
        _CT_CURVE if low < -500 else ((0, 255) if anatomy.data.dtype == np.uint8 else (low, high), (0, 255))
    )

    def greys(slab: slice) -> np.ndarray:
        values = ndimage.affine_transform(
            anatomy.data,
            to_anatomy @ from_matvec(np.eye(3), [slab.start, 0, 0]),
            output_shape=(slab.stop - slab.start, *shape[1:]),
            output=np.float32,
            order=1,
            mode="grid-constant",
            cval=curve[0][0],
        )
        return np.nan_to_num(np.interp(values, *curve)).astype(np.uint8)

    volume = np.concatenate(parallel_map(greys, slabs(shape)))
    return {"shape": shape, "uri": jpeg_sheet(volume, UNDERLAY_BYTES)}


def stored_underlay(report: Path) -> Image | None:
    """The greys of a report's anatomy, of which a result folder holds no other copy."""
    found = report.is_file() and re.search(r'id="data">(.*?)</script>', report.read_text("utf-8", "replace"))
    data = json.loads(found[1]) if found else {}
    if not (underlay := data.get("underlay")):
        return None
    width, height, count = underlay["shape"]
    sheet = np.asarray(PIL.Image.open(io.BytesIO(base64.b64decode(underlay["uri"].partition(",")[2]))))
    slices = (
        sheet.reshape(-1, height, sheet.shape[1] // width, width).swapaxes(1, 2).reshape(-1, height, width)
    )
    finer = np.divide(underlay["shape"], data["volumes"]["shape"])
    return Image(slices[:count].T, _finer_affine(data["volumes"], finer))


def _finer_affine(volumes: dict[str, Any], finer: np.ndarray) -> np.ndarray:
    return volumes["affine"] @ from_matvec(np.diag(1 / finer), (1 / finer - 1) / 2)
