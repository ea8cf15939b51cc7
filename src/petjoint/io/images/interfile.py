"""Interfile images, as STIR, CASToR, Siemens' e7 tools and version 3.3 write them."""

import math
import re
from pathlib import Path, PureWindowsPath

import numpy as np

from petjoint.io.guards import check_size
from petjoint.io.images.nifti import NO_POSITION
from petjoint.io.images.raw import GANTRY_SIGNS, MM_PER_LENGTH_UNIT, as_volumes, centred_affine, read_voxels
from petjoint.io.suv.facts import half_life_of
from petjoint.model.errors import PetjointError
from petjoint.model.image import FrameTimes, Image
from petjoint.model.units import Unit

_HEADER_BYTES = 1 << 20
_QUANTIFICATION = "quantification units"
_NUMBER = re.compile(r"[-+]?[.\d]+(e[-+]?\d+)?", re.IGNORECASE)
_KINDS = {"float": "f", "shortfloat": "f", "longfloat": "f", "signedinteger": "i", "unsignedinteger": "u"}


def is_interfile(start: bytes) -> bool:
    return re.search(rb"^\W*interfile\s*:=", start, re.IGNORECASE | re.MULTILINE) is not None


def _squeezed(text: str) -> str:
    """Interfile ignores case, spaces, underscores and exclamation marks."""
    return re.sub(r"[\s_!%]", "", text).lower()


class _Header:
    def __init__(self, path: Path) -> None:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            pairs = (line.split(";")[0].partition(":=") for line in file.read(_HEADER_BYTES).splitlines())
        self.path = path
        self.values = {_squeezed(key): value.strip().strip("{ }") for key, _, value in pairs if value.strip()}

    def text(self, *keys: str) -> str:
        return next((self.values[key] for key in map(_squeezed, keys) if key in self.values), "")

    def number(self, *keys: str, default: float | None = None) -> float:
        text = self.text(*keys)
        if not text and default is not None:
            return default
        try:
            if math.isfinite(number := float(text)):
                return number
        except ValueError:
            pass
        found = f"is {text!r:.40}" if text else "is missing"
        raise PetjointError(f'"{keys[0]}" {found} in {self.path}. Give it as a number, such as 128 or 2.5.')

    def step_mm(self, axis: int) -> float:
        for unit in ("cm", "um"):
            if self.text(key := f"scaling factor ({unit}/pixel) [{axis}]"):
                return self.number(key) * MM_PER_LENGTH_UNIT[unit]
        keys = f"scaling factor (mm/pixel) [{axis}]", f"scale factor (mm/pixel) [{axis}]"
        in_pixels = "centre-centre slice separation (pixels)", "slice thickness (pixels)"
        if axis == 3 and not self.text(*keys) and self.text(*in_pixels):
            return self.number(*in_pixels) * self.step_mm(1)
        return self.number(*keys)

    def of_frame(self, frame: int, *keys: str, default: float) -> float:
        return self.number(*(f"{key} [{frame + 1}]" for key in keys), *keys, default=default)


def read_interfile(path: Path) -> Image:
    header = _Header(path)
    if _squeezed(header.text("PET data type")) not in ("", "image"):
        raise PetjointError(f"{path} holds projection data. Give the reconstructed image.")
    data = _volumes(header)
    position = _position(header)
    signs = GANTRY_SIGNS[position or "HFS"]
    affine = centred_affine([sign * header.step_mm(axis) for axis, sign in enumerate(signs, 1)], data.shape)
    for axis, sign in enumerate(signs):
        affine[axis, 3] = sign * header.number(
            f"first pixel offset (mm) [{axis + 1}]", default=sign * affine[axis, 3]
        )
    return Image(
        as_volumes(data),
        affine,
        Unit.named(header.text(_QUANTIFICATION)),
        _frame_times(header, data.shape[3]),
        _acquisition(header),
        () if position else (NO_POSITION,),
    )


def _acquisition(header: _Header) -> dict[str, float | str]:
    def stated(*keys: str) -> float:
        return float(text) if _NUMBER.fullmatch(text := header.text(*keys)) else 0.0

    facts = {
        "half_life_s": half_life_of(header.text("isotope name", "radionuclide name [1]")),
        "weight_kg": stated("patient weight [kg]", "patient weight (kg)"),
        "dose_mbq": stated("tracer activity at time of injection (Bq)") / 1e6,
        "tracer": header.text("radiopharmaceutical"),
        "scanner": header.text("originating system"),
        "reconstruction": header.text("method of reconstruction"),
    }
    return {name: value for name, value in facts.items() if value}


def _volumes(header: _Header) -> np.ndarray:
    slices = "matrix size [3]", "number of slices", "total number of images"
    shape = [int(header.number(*keys)) for keys in (["matrix size [1]"], ["matrix size [2]"], slices)]
    # In version 3.3, gates and energy windows show only in the total.
    count = max(
        int(header.number("number of time frames", default=1)),
        int(header.number("matrix size [4]", default=1)),
        int(header.number("total number of images", default=0)) // max(shape[2], 1),
    )
    check_size((*shape, count), header.path)
    kind = _KINDS.get(_squeezed(header.text("number format")))
    name = header.text("name of data file")
    if not (kind and name):
        raise PetjointError(
            f'{header.path} needs a "name of data file", and a "number format" of float or integer.'
        )
    order = "<" if _squeezed(header.text("imagedata byte order")) == "littleendian" else ">"
    dtype = np.dtype(f"{order}{kind}{int(header.number('number of bytes per pixel'))}")
    # Headers often keep the folder of the computer that wrote them.
    data_path = header.path.parent / name
    if not data_path.is_file():
        data_path = header.path.with_name(PureWindowsPath(name).name)

    data = np.empty((*shape, count), np.float32, order="F")
    offset = header.number(
        "data offset in bytes", default=2048 * header.number("data starting block", default=0)
    )
    # Some programs name the unit here, and others give the scale.
    scale = header.number(_QUANTIFICATION) if _NUMBER.fullmatch(header.text(_QUANTIFICATION)) else 1
    for frame in range(count):
        offset = header.number(f"data offset in bytes [{frame + 1}]", default=offset)
        data[..., frame] = read_voxels(data_path, int(offset), shape, dtype)
        data[..., frame] *= header.of_frame(
            frame, "image scaling factor", "data rescale slope", default=scale or 1
        )
        data[..., frame] += header.of_frame(frame, "data rescale offset", "NUD/rescale intercept", default=0)
        offset += math.prod(shape) * dtype.itemsize
    return data


def _position(header: _Header) -> str | None:
    """A key of GANTRY_SIGNS, if the header states one."""
    end, side = _squeezed(header.text("patient orientation")), _squeezed(header.text("patient rotation"))
    code = {"headin": "HF", "feetin": "FF"}.get(end, end.upper())
    code += {"": "S", "supine": "S", "prone": "P"}.get(side, side) if len(code) == 2 else ""
    return code if code in GANTRY_SIGNS else None


def _frame_times(header: _Header, count: int) -> FrameTimes | None:
    """A frame with no stated start follows the one before."""
    starts_s, durations_s, end_s = [], [], 0.0
    for number in range(1, count + 1):
        starts_s.append(header.number(f"image relative start time (sec) [{number}]", default=end_s))
        durations_s.append(header.number(f"image duration (sec) [{number}]", default=0))
        end_s = starts_s[-1] + durations_s[-1]
    return FrameTimes(tuple(starts_s), tuple(durations_s)) if count > 1 and min(durations_s) > 0 else None
