"""NIfTI and Analyze files."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from isal import igzip
from nibabel.affines import apply_affine

from petjoint.io.images.raw import MM_PER_LENGTH_UNIT, as_volumes, open_bytes, read_voxels
from petjoint.io.suv.sidecar import OWN_KEY, QFORM_FROM_SFORM, describe, encode
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image
from petjoint.model.patch import corners

NO_POSITION = "The file states no orientation, so left and right may be swapped."

_KINDS = (
    nibabel.Nifti1Pair,
    nibabel.Nifti1Image,
    nibabel.Nifti2Pair,
    nibabel.Nifti2Image,
    nibabel.Spm2AnalyzeImage,
)
_SCANNER, _ALIGNED = 1, 2
_SAME_PLACE_VOX = 0.1


def read_nifti(path: Path, dtype: type | None = None) -> tuple[Image, bytes | None]:
    """The image, and the record in its header if petjoint wrote one."""
    if not (found := _header(path)):
        raise PetjointError(f"{path} has no NIfTI or Analyze header. Copy or export it again.")
    header, data_path = found
    offset = max(header.get_data_offset(), header.single_vox_offset if _is_single(header) else 0)
    data = read_voxels(
        data_path, offset, header.get_data_shape(), header.get_data_dtype(), header.get_slope_inter(), dtype
    )
    affine, notes = _placement(header, path)
    image = Image(as_volumes(data), in_mm(affine, header), acquisition=second_position(header), notes=notes)
    return image, own_record(header)


def _header(path: Path) -> tuple[Any, Path] | None:
    """The header as it is, where `nibabel.load` would make up a voxel size, and the voxels' file."""
    kind: Any = next((kind for kind in _KINDS if kind.path_maybe_image(path)[0]), None)
    if kind is None:
        return None
    files = {role: Path(holder.filename) for role, holder in kind.filespec_to_file_map(path).items()}
    with open_bytes(files.get("header", path)) as file:
        return kind.header_class.from_fileobj(file, check=False), files["image"]


def _is_single(header: Any) -> bool:
    return getattr(header, "is_single", False)


def is_aligned(path: Path) -> bool:
    """Whether the file is NIfTI that goes by a scan's sform, as registered images and petjoint's own do."""
    found = _header(path)
    return bool(found and (found[0].get("sform_code", 0) >= _ALIGNED or own_record(found[0])))


def own_record(header: Any) -> bytes | None:
    records = (extension.content.rstrip(b"\0") for extension in getattr(header, "extensions", ()))
    return next((text for text in records if text[:1] == b"{" and f'"{OWN_KEY}":'.encode() in text), None)


def _placement(header: Any, path: Path) -> tuple[np.ndarray, tuple[str, ...]]:
    if header.get("sform_code", 0) > 0:
        return header.get_sform(), ()
    sides = header["pixdim"][1 : 1 + min(header["dim"][0], 3)]
    if not (np.abs(sides) > 0).all():
        raise PetjointError(f"{path} gives its voxel size as {sides.tolist()}. Correct the header.")
    if header.get("qform_code", 0) > 0:
        return _qform(header), ()
    if "sform_code" not in header and path.with_suffix(".mat").exists():
        return nibabel.Spm2AnalyzeImage.from_filename(path).affine, ()
    header["pixdim"][1:4] = np.abs(header["pixdim"][1:4])
    return header.get_best_affine(), (NO_POSITION,)


def _qform(header: Any) -> np.ndarray:
    mended = type(header)(header.binaryblock, header.endianness, check=False)
    mended["pixdim"][:4] = -1 if header["pixdim"][0] < 0 else 1, *np.abs(header["pixdim"][1:4])
    return mended.get_qform()


def in_mm(affine: np.ndarray, header: Any) -> np.ndarray:
    if "xyzt_units" in header:
        unit = {1: "m", 3: "um"}.get(int(header["xyzt_units"]) % 8, "mm")
    else:
        unit = header.get("vox_units", np.array(b"")).item().decode("latin-1").strip(". \0").lower()
    return np.diag([*[MM_PER_LENGTH_UNIT.get(unit, 1.0)] * 3, 1.0]) @ affine


def second_position(header: Any) -> dict[str, Any]:
    """Where ITK puts the image, if that is elsewhere: it takes a qform over any sform but the scanner's."""
    if header.get("sform_code", 0) >= _ALIGNED and header["qform_code"] > 0:
        with suppress(ValueError):  # the qform is no position at all
            sform, qform = in_mm(header.get_sform(), header), in_mm(_qform(header), header)
            ends = corners((*header.get_data_shape(), 1, 1)[:3])
            if np.abs(apply_affine(np.linalg.inv(qform) @ sform, ends) - ends).max() > _SAME_PLACE_VOX:
                return {QFORM_FROM_SFORM: (qform @ np.linalg.inv(sform)).tolist()}
    return {}


def storable(data: np.ndarray) -> np.ndarray:
    """The voxels in a type that every viewer reads."""
    if data.dtype.kind == "b":
        return data.view(np.uint8)
    if data.dtype.kind in "iu" and data.itemsize == 8 and max(-int(data.min()), int(data.max())) < 2**31:
        return data.astype(np.int32)
    return data.astype(np.float32 if data.dtype == np.float16 else data.dtype.newbyteorder("="), copy=False)


def write_nifti(image: Image, path: Path) -> None:
    """Write .nii or .nii.gz, with the unit, frame times and acquisition in a header extension."""
    data = storable(image.data)
    kind = nibabel.Nifti1Image if max(data.shape) < 2**15 else nibabel.Nifti2Image
    file = kind(data, image.affine, dtype=data.dtype)
    # A scan's two positions are kept, so that every program shows its results on top of it.
    to_qform = image.acquisition.get(QFORM_FROM_SFORM)
    file.set_sform(image.affine, _ALIGNED if to_qform else _SCANNER)
    file.set_qform(np.asarray(to_qform or np.eye(4)) @ image.affine, _SCANNER)
    file.header.set_xyzt_units("mm", "sec")
    file.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", encode(describe(image)).encode()))
    with path.open("wb") as plain:
        if path.suffix.lower() != ".gz":
            file.to_stream(plain)
            return
        # With no name and no time in it, the same image gives the same bytes.
        with igzip.IGzipFile("", "wb", 1, plain, mtime=0) as packed:
            file.to_stream(packed)
