"""NIfTI and Analyze files."""

import struct
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import nibabel
import numpy as np
from isal import isal_zlib

from petjoint.io.images.raw import MM_PER_LENGTH_UNIT, as_volumes, open_bytes, read_voxels
from petjoint.io.suv.sidecar import OWN_KEY, describe, encode
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image

NO_POSITION = "The file states no orientation, so left and right may be swapped."
_PIECE_BYTES = 1 << 22
_PIECES_AT_ONCE = 8
_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"


def read_nifti(path: Path) -> tuple[Image, bytes | None]:
    """The image, and the record in its header if petjoint wrote one."""
    header_path, data_path = _pair(path)
    with open_bytes(header_path) as file:
        start = file.read(540)
        kinds = (nibabel.Nifti2Header, nibabel.Nifti1Header, nibabel.Spm2AnalyzeHeader)
        kind = next((kind for kind in kinds if kind.may_contain_header(start)), None)
        if kind is None or (kind is nibabel.Spm2AnalyzeHeader and header_path == data_path):
            raise PetjointError(f"{header_path} has no NIfTI or Analyze header. Copy or export it again.")
        file.seek(0)
        if header_path != data_path and kind is not nibabel.Spm2AnalyzeHeader:
            header: Any = kind(start[: kind.sizeof_hdr], check=False)
        else:
            header = kind.from_fileobj(file, check=False)
    offset = max(header.get_data_offset(), header.single_vox_offset if header_path == data_path else 0)
    data = read_voxels(data_path, offset, header.get_data_shape(), header.get_data_dtype())
    slope, intercept = header.get_slope_inter()
    if slope not in (None, 1) or intercept:
        data = data.astype(np.float32, copy=False)
        data *= slope
        data += intercept or 0
    affine, notes = _placement(header, header_path)
    return Image(as_volumes(data), affine, notes=notes), own_record(header)


def own_record(header: Any) -> bytes | None:
    records = (extension.content.rstrip(b"\0") for extension in getattr(header, "extensions", ()))
    return next((text for text in records if text[:1] == b"{" and f'"{OWN_KEY}":'.encode() in text), None)


def _pair(path: Path) -> tuple[Path, Path]:
    """The header's file and the voxels', which for .nii are one."""
    packed = path.suffix if path.suffix.lower() == ".gz" else ""
    plain = path.with_suffix("") if packed else path
    if plain.suffix.lower() == ".nii":
        return path, path

    def beside(ending: str) -> Path:
        ending = ending.upper() if plain.suffix.isupper() else ending
        usual = plain.with_suffix(ending + packed)
        other = plain.with_suffix(ending + ("" if packed else ".gz"))
        return other if other.exists() and not usual.exists() else usual

    return beside(".hdr"), beside(".img")


def _placement(header: Any, path: Path) -> tuple[np.ndarray, tuple[str, ...]]:
    is_nifti = isinstance(header, nibabel.Nifti1Header)
    notes: tuple[str, ...] = ()
    if is_nifti and header["sform_code"] > 0:
        affine = header.get_sform()
    else:
        sides = header["pixdim"][1 : 1 + min(header["dim"][0], 3)]
        if not (np.abs(sides) > 0).all():
            raise PetjointError(f"{path} gives its voxel size as {sides.tolist()}. Correct the header.")
        header["pixdim"][1:4] = np.abs(header["pixdim"][1:4])
        header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
        if is_nifti and header["qform_code"] > 0:
            affine = header.get_qform()
        elif not is_nifti and path.with_suffix(".mat").exists():
            affine = nibabel.Spm2AnalyzeImage.from_filename(path).affine
        else:
            affine, notes = header.get_base_affine() if is_nifti else header.get_best_affine(), (NO_POSITION,)
    if is_nifti:
        unit = {1: "m", 3: "um"}.get(int(header["xyzt_units"]) % 8, "mm")
    else:
        unit = header["vox_units"].item().decode("latin-1").strip(". \0").lower()
    return np.diag([*[MM_PER_LENGTH_UNIT.get(unit, 1.0)] * 3, 1.0]) @ affine, notes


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
    header = nibabel.Nifti1Header() if max(data.shape) < 2**15 else nibabel.Nifti2Header()
    header.set_data_shape(data.shape)
    header.set_data_dtype(data.dtype)
    header.set_sform(image.affine, "scanner")
    header.set_qform(image.affine, "scanner")
    header.set_xyzt_units("mm", "sec")
    header.set_slope_inter(1, 0)
    header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", encode(describe(image)).encode()))
    start = BytesIO()
    header.write_to(start)
    pieces = [np.frombuffer(start.getvalue(), np.uint8), *_slabs(data)]
    with path.open("wb") as file:
        if path.suffix.lower() == ".gz":
            _write_gzip(file, pieces)
        else:
            file.writelines(np.ascontiguousarray(piece).data for piece in pieces)


def _slabs(data: np.ndarray) -> Iterator[np.ndarray]:
    """Views in file order. Sixteen slices or more let a transposing copy use whole cache lines."""
    for volume in data.T if data.ndim == 4 else [data.T]:
        slices = max(16, _PIECE_BYTES // volume[0].nbytes)
        yield from (volume[first : first + slices] for first in range(0, len(volume), slices))


def _write_gzip(file: BinaryIO, pieces: list[np.ndarray]) -> None:
    """Deflate the pieces side by side into one gzip member, since browsers read no more than one."""
    from petjoint.kernels.threads import parallel_map

    def deflate(piece: np.ndarray) -> tuple[int, int, bytes]:
        plain, packer = np.ascontiguousarray(piece), isal_zlib.compressobj(1, wbits=-15)
        packed = packer.compress(plain.data) + packer.flush(isal_zlib.Z_SYNC_FLUSH)
        return isal_zlib.crc32(plain.data), plain.nbytes, packed

    file.write(_GZIP_HEADER)
    checksum = 0
    for first in range(0, len(pieces), _PIECES_AT_ONCE):
        for crc, length, packed in parallel_map(deflate, pieces[first : first + _PIECES_AT_ONCE]):
            checksum = isal_zlib.crc32_combine(checksum, crc, length)
            file.write(packed)
    file.write(isal_zlib.compressobj(1, wbits=-15).flush())
    file.write(struct.pack("<II", checksum, sum(piece.nbytes for piece in pieces) % 2**32))
