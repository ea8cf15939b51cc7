"""Loading a scan."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from petjoint.io.checksums import files_checksum
from petjoint.io.dicom.files import is_dicom
from petjoint.io.fwhm import read_fwhm
from petjoint.io.images.formats import read_described_file, read_image_file
from petjoint.io.images.in_memory import as_described_image, as_image
from petjoint.io.images.scan_files import data_files_of
from petjoint.io.suv.checks import Content
from petjoint.io.suv.conversion import UNITS, convert_unit
from petjoint.io.suv.facts import Inputs, NoSuv
from petjoint.io.suv.sidecar import UNIT_DOUBTS
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image, ImageSource
from petjoint.model.psf import Fwhm, Psf
from petjoint.model.reading import ReadOptions
from petjoint.model.units import Unit
from petjoint.workflow.keywords import ReadKeywords, chosen, spells_out

log = logging.getLogger(__name__)

FwhmSource = Fwhm | str | Path
"""One width in mm, three, a `Psf`, or a phantom.json."""

# Rounding in a header tilts axes by far less than this.
_MOST_SHEAR_DEG = 0.5
# A series' description or UID, and a date, can identify a patient.
_WITHHELD = ("series", "injection_time")


@spells_out(ReadOptions)
def read(path: ImageSource, **options: Unpack[ReadKeywords]) -> Image:
    """Load a PET scan, as float32.

    DICOM becomes SUV by body weight where its tags allow; otherwise it keeps its unit, and `notes` says
    why. Other files keep their values, unless a unit or an input of SUV is given. If `units` cannot be had,
    the scan is refused.

    Parameters
    ----------
    path
        A DICOM folder, one slice of a series, or a NIfTI, Analyze, ECAT 7, Interfile, NRRD or MetaImage file.
        An image of nibabel, SimpleITK or petjoint is treated as its file would be.

    Examples
    --------
    >>> scan = petjoint.read("pet.nii.gz", units="sul", weight_kg=70, height_cm=175, sex="F")
    >>> scan.unit
    'SUL'
    """
    return read_pet(path, ReadOptions(**options))


def given_scan(source: ImageSource, keywords: Mapping[str, Any]) -> Image:
    """The scan that a public function was given, read with those of its keywords that are for reading."""
    options = chosen(ReadOptions, keywords)
    return source if isinstance(source, Image) and options == ReadOptions() else read_pet(source, options)


def given_psf(fwhm_mm: FwhmSource) -> Psf:
    return read_fwhm(fwhm_mm) if isinstance(fwhm_mm, str | Path) else Psf.of(fwhm_mm)


def read_pet(source: ImageSource, options: ReadOptions, among: Sequence[Path] = ()) -> Image:
    """`read`, which seeks a DICOM series only `among` these files if they are given."""
    log.info("Reading the scan")
    if not isinstance(source, str | Path):
        image, stated = as_described_image(source)
        # The user's own voxels must not be scaled in place.
        scan = _in_units(replace(image, data=image.data.astype(np.float32)), stated, options)
        path, earlier = Path("the scan"), dict(image.provenance)
    elif (path := _existing(source)).is_dir() or is_dicom(path):
        from petjoint.io.dicom.series import read_pet_series

        scan = read_pet_series(path, options, among)
        earlier = {"checksums": {"scan_file": files_checksum(scan.source.files)}} if scan.source else {}
    else:
        scan = _in_units(*read_described_file(path), options)
        earlier = {"checksums": {"scan_file": files_checksum(data_files_of(path))}}
    given = {name: value for name, value in vars(options).items() if value is not None}
    given |= {name: "given" for name in _WITHHELD if name in given}
    scan = replace(scan, provenance=earlier | {"options": earlier.get("options", {}) | given})
    axes = scan.affine[:3, :3] / scan.spacing_mm
    shear_deg = np.degrees(np.arcsin(min(np.abs(axes.T @ axes - np.eye(3)).max(), 1)))
    if shear_deg > _MOST_SHEAR_DEG:
        raise PetjointError(
            f"The grid of {path} is sheared: its axes are {shear_deg:.1f}° off perpendicular. Resample it "
            "to a rectangular grid."
        )
    if options.peak_ml is not None:
        scan = replace(scan, acquisition={**scan.acquisition, "peak_ml": options.peak_ml})
    return scan


def read_anatomy(path: ImageSource, scan: Image | None = None) -> Image:
    """Load a CT or MR image: a DICOM folder, one slice of a series, an image file or an image in memory.

    If it and `scan` are both DICOM, only series of the scan's patient and frame of reference are taken.

    Examples
    --------
    >>> ct = petjoint.read_anatomy("ct.nii.gz")
    >>> denoised = petjoint.denoise("pet.nii.gz", anatomy=ct)
    """
    if not isinstance(path, str | Path):
        image, path = as_image(path), "The anatomy"
    elif (path := _existing(path)).is_dir() or is_dicom(path):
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


def _in_units(scan: Image, stated: Inputs, options: ReadOptions) -> Image:
    if options.injection_time is not None:
        raise PetjointError(
            "Only DICOM has a clock to set an injection time against. Give --uptake-time-min."
        )
    means_suv = (options.weight_kg, options.dose_mbq, options.uptake_time_min) != (None,) * 3
    is_kept = UNITS.get(options.stored_units or "", scan.unit) in (Unit.SUL, Unit.PERCENT_ID_PER_G)
    usual = Unit.SUV if means_suv and not is_kept else None
    content = Content(scan.data, scan.voxel_ml, scan.frames)
    done = convert_unit(content, scan.unit, stated, stated.given(options), options, usual)
    if done.refusal:
        raise NoSuv(done.refusal)
    with np.errstate(over="ignore"):
        data = scan.data.astype(np.float32, copy=False)
        if done.factor != 1:
            data *= done.factor
    frames, uptake_s = scan.frames, done.acquisition.get("uptake_time_s")
    if frames and uptake_s is not None and uptake_s != stated.facts.get("uptake_time_s"):
        shift_s = uptake_s - frames.start_s[0]
        frames = replace(frames, start_s=tuple(start_s + shift_s for start_s in frames.start_s))
    notes = (note for note in scan.notes if not (options.stored_units and note in UNIT_DOUBTS))
    return Image(data, scan.affine, done.unit, frames, done.acquisition, (*notes, *done.notes), scan.source)
