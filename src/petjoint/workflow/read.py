"""Loading a scan."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from petjoint.io.dicom.files import is_dicom
from petjoint.io.images.formats import read_described_file, read_image_file
from petjoint.io.suv.conversion import UNITS, Inputs, convert_unit
from petjoint.io.suv.sidecar import UNIT_DOUBTS
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image
from petjoint.model.reading import ReadOptions
from petjoint.model.units import Unit

log = logging.getLogger(__name__)

# Rounding in a header tilts axes by far less than this.
_MOST_SHEAR_DEG = 0.5


def read(path: str | Path, **options: Any) -> Image:
    """Load a PET scan, as float32.

    DICOM becomes SUV by body weight where its tags allow; otherwise it keeps its unit, and `notes` says
    why. Other files keep their values, unless a unit or an input of SUV is given.

    Parameters
    ----------
    path
        A DICOM folder, one slice of a series, or a NIfTI, Analyze, ECAT 7, Interfile, NRRD or MetaImage file.
    options
        The fields of `ReadOptions`, such as `series`, `units` and `weight_kg`. If `units` cannot be had,
        the scan is refused.
    """
    return read_pet(path, ReadOptions(**options))


def read_pet(path: str | Path, options: ReadOptions, among: Sequence[Path] = ()) -> Image:
    """`read`, which seeks a DICOM series only `among` these files if they are given."""
    path = _existing(path)
    log.info("Reading the scan")
    if path.is_dir() or is_dicom(path):
        from petjoint.io.dicom.series import read_pet_series

        scan = read_pet_series(path, options, among)
    else:
        scan = _read_file(path, options)
    axes = scan.affine[:3, :3] / scan.spacing_mm
    shear_deg = np.degrees(np.arcsin(min(np.abs(axes.T @ axes - np.eye(3)).max(), 1)))
    if shear_deg > _MOST_SHEAR_DEG:
        raise PetjointError(
            f"The grid of {path} is sheared: its axes are {shear_deg:.1f}° off perpendicular. Resample it "
            "to a rectangular grid."
        )
    return scan


def read_anatomy(path: str | Path, scan: Image | None = None) -> Image:
    """Load a CT or MR image: a DICOM folder, one slice of a series, or an image file.

    If it and `scan` are both DICOM, only series of the scan's patient and frame of reference are taken.
    """
    path = _existing(path)
    if path.is_dir() or is_dicom(path):
        from petjoint.io.dicom.series import read_anatomy_series

        image = read_anatomy_series(path, scan.source if scan else None)
    else:
        image = read_image_file(path)
    if image.is_dynamic:
        raise PetjointError(f"{path} holds {image.data.shape[3]} volumes. Give one CT or MR volume.")
    return replace(image, data=image.data.astype(np.float32, copy=False))


def _existing(path: str | Path) -> Path:
    path = Path(path).expanduser()
    if not (path.is_dir() or path.is_file()):
        raise PetjointError(f"There is no file or folder {path}. Check the path.")
    return path


def _read_file(path: Path, options: ReadOptions) -> Image:
    if options.injection_time is not None:
        raise PetjointError(
            "Only DICOM has a clock to set an injection time against. Give --uptake-time-min."
        )
    scan = read_described_file(path)
    stated = Inputs(scan.acquisition)
    wanted = stated.given(options)
    means_suv = any(
        value is not None for value in (options.weight_kg, options.dose_mbq, options.uptake_time_min)
    )
    stored_unit = UNITS.get(options.stored_units or "", scan.unit)
    unit = UNITS.get(options.units or "", Unit.SUV if means_suv and stored_unit != UNITS["sul"] else None)
    done = convert_unit(stored_unit, stated, wanted, unit, insist=bool(options.units))
    with np.errstate(over="ignore"):
        data = scan.data.astype(np.float32, copy=False)
        if done.factor != 1:
            data *= done.factor
    frames = scan.frames
    if frames and options.uptake_time_min is not None:
        shift_s = 60 * options.uptake_time_min - frames.start_s[0]
        frames = replace(frames, start_s=tuple(start_s + shift_s for start_s in frames.start_s))
    notes = (note for note in scan.notes if not (options.stored_units and note in UNIT_DOUBTS))
    return Image(data, scan.affine, done.unit, frames, done.acquisition, (*notes, *done.notes))
