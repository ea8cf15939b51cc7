"""The FWHM as users give it: typed, or as the phantom.json of their scanner."""

import json
import re
from pathlib import Path

from petjoint.io.triples import read_triple
from petjoint.model.errors import PetjointError
from petjoint.model.psf import Psf

PHANTOM_FILE = "phantom.json"
PHANTOM_FORMAT_VERSION = 2
_MOST_BYTES = 1_000_000


def read_fwhm(text: str | Path) -> Psf:
    """One width or three in mm, a phantom.json, or the folder that holds one.

    Examples
    --------
    >>> petjoint.read_fwhm("phantom.json").fwhm_mm
    (7.0, 7.0, 7.0)
    """
    if not (path := calibration_file(text)):
        return Psf.of(read_triple(str(text), "FWHM", "6 or 6,6,5.5, in mm"))
    if not path.is_file():
        raise PetjointError(
            f"The FWHM {str(text)!r} is neither a width nor a {PHANTOM_FILE} that exists. Give it in mm, "
            "as 6 or 6,6,5.5, or give the file that `petjoint phantom` wrote."
        )
    return _read_phantom_psf(path)


def calibration_file(fwhm: object) -> Path | None:
    """The file that a FWHM names, if any. Numbers name none, even beside a folder named 6."""
    is_numbers = isinstance(fwhm, str) and re.fullmatch(r"(?i)([\d\s.,;x×*()\[\]+-]|mm)*", fwhm)
    if is_numbers or not isinstance(fwhm, str | Path):
        return None
    path = Path(fwhm).expanduser()
    return path / PHANTOM_FILE if path.is_dir() else path


def _read_phantom_psf(path: Path) -> Psf:
    try:
        with path.open("rb") as file:
            record = json.loads(file.read(_MOST_BYTES))
        is_newer = record.get("format_version", 0) > PHANTOM_FORMAT_VERSION
        if not is_newer:
            # Version 1 named its scanner only among the facts of its scan. A run.json has the same keys.
            facts = record.get("acquisition", {})
            setup = {key: facts[key] for key in ("scanner", "reconstruction") if facts.get(key)}
            psf = Psf.from_record({"setup": setup, **record})
    except PetjointError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise PetjointError(
            f'{path} is not a JSON file with "fwhm_mm": [x, y, z]. Give the {PHANTOM_FILE} that '
            "`petjoint phantom` wrote, or the width in mm."
        ) from None
    if is_newer:
        raise PetjointError(f"{path} was written by a newer petjoint. Upgrade, or give its FWHM in mm.")
    if not 0 <= psf.relative_sd <= 1:
        raise PetjointError(f"fwhm_relative_sd is {psf.relative_sd:g} in {path}. It must be from 0 to 1.")
    return psf
