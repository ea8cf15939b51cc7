"""ECAT 7 image volumes."""

from pathlib import Path

import numpy as np
from nibabel import ecat

from petjoint.io.guards import check_size, cut_short
from petjoint.io.images.raw import GANTRY_SIGNS, as_volumes, centred_affine
from petjoint.model.errors import PetjointError
from petjoint.model.image import FrameTimes, Image
from petjoint.model.units import Unit

MAGIC = b"MATRIX7"
_BLOCK_BYTES = 512
_DECAY_CORRECTED = 512
_POSITIONS = {0: "FFP", 1: "HFP", 2: "FFS", 3: "HFS"}
_ORIENTATION = "ECAT states no position, and scanners fill in its orientation loosely. Check left and right."


def read_ecat(path: Path) -> Image:
    _check_directory(path)
    with path.open("rb") as stream:
        file = ecat.EcatImage.from_file_map(ecat.EcatImage.make_file_map({"image": stream, "header": stream}))
        header, parts = file.header, file.get_subheaders()
        if int(header["file_type"]) not in (6, 7):
            raise PetjointError(f"{path} holds no image volume but {header.get_filetype()}. Give the image.")
        check_size(file.shape, path)
        if np.prod(file.shape, dtype=float) > path.stat().st_size:
            raise cut_short(path)
        order = [row for row, _ in ecat.get_frame_order(file.get_mlist()).values()]
        frames = [parts.subheaders[row] for row in order]
        calibration = float(header["ecat_calibration_factor"])
        data = np.empty(file.shape, np.float32, order="F")
        for index, (row, frame) in enumerate(zip(order, frames, strict=True)):
            if parts.get_shape(row) != file.shape[:3]:
                raise PetjointError(f"The frames of {path} differ in size. Export them one by one.")
            as_stored = parts.raw_data_from_fileobj(row, "neurological")[::-1, ::-1, ::-1]
            data[..., index] = as_stored * (float(frame["scale_factor"]) * (calibration or 1.0))
    signs = GANTRY_SIGNS[_POSITIONS.get(int(header["patient_orientation"]), "HFS")]
    affine = centred_affine(np.multiply(parts.get_zooms()[:3], signs).tolist(), data.shape)

    scan_s, injection_s = int(header["scan_start_time"]), int(header["dose_start_time"])
    delay_s = float(scan_s - injection_s) if scan_s and injection_s else None
    starts_s = tuple((delay_s or 0) + int(frame["frame_start_time"]) / 1000 for frame in frames)
    durations_s = tuple(int(frame["frame_duration"]) / 1000 for frame in frames)
    facts = {
        "weight_kg": float(header["patient_weight"]) or None,
        "height_cm": float(header["patient_height"]) or None,
        "sex": {b"M": "M", b"F": "F"}.get(header["patient_sex"].item()),
        "dose_mbq": float(header["dosage"]) / 1e6 or None,
        "half_life_s": float(header["isotope_halflife"]) or None,
        "uptake_time_s": None if delay_s is None else starts_s[0],
        "decay_time_s": delay_s if frames[0]["corrections_applied"] & _DECAY_CORRECTED else None,
        "tracer": _text(header["radiopharmaceutical"]) or None,
        "scanner": f"ECAT {int(header['system_type'])}",
    }
    return Image(
        as_volumes(data),
        affine,
        Unit.named(_text(header["data_units"]) if calibration else ""),
        FrameTimes(starts_s, durations_s) if len(frames) > 1 and min(durations_s) > 0 else None,
        {name: value for name, value in facts.items() if value is not None},
        (_ORIENTATION,),
    )


def _text(field: np.ndarray) -> str:
    return field.item().split(b"\0")[0].decode("latin-1").strip()


def _check_directory(path: Path) -> None:
    """The directory is a chain of blocks, which nibabel would follow for ever if it were a loop."""
    block, seen = 2, set()
    with path.open("rb") as file:
        while block not in seen:
            seen.add(block)
            file.seek((block - 1) * _BLOCK_BYTES)
            if (block := int.from_bytes(file.read(8)[4:], "big", signed=True)) <= 2:
                return
    raise PetjointError(f"The list of frames in {path} is damaged. Copy or export it again.")
