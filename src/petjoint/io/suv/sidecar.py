"""What is known about an image beside its voxels, as PET-BIDS fields.

One record serves as the JSON sidecar and, inside the header, as what lets a lone file keep its unit.
"""

import json
import math
from contextlib import suppress
from dataclasses import replace
from datetime import time
from pathlib import Path
from typing import Any

import numpy as np

from petjoint.io.suv.facts import (
    DAY_S,
    HALF_LIVES_S,
    LATEST_INJECTION_S,
    LONG_LIVED_S,
    TO_INJECTION,
    Claim,
    Inputs,
    claims_of,
    dose_in_mbq,
    half_life_from,
)
from petjoint.model.errors import PetjointError
from petjoint.model.image import FrameTimes, Image
from petjoint.model.reading import LIMITS
from petjoint.model.units import NORMALISED, Unit

FORMAT_VERSION = 1
OWN_KEY = "petjoint"
# In the acquisition of a NIfTI file with two positions: the matrix from the one that is used to the other.
# It is read from the header each time, and never from a record.
QFORM_FROM_SFORM = "qform_from_sform"
_MOST_BYTES = 10_000_000
_MBQ_PER_UNIT = {"bq": 1e-6, "kbq": 1e-3, "mbq": 1.0, "gbq": 1e3, "uci": 0.037, "mci": 37.0, "ci": 37e3}
_KG_PER_UNIT = {"kg": 1.0, "g": 1e-3}
_ANY_SUV = (
    "The sidecar's unit, GML, may be SUV by body weight or by lean mass. Say which with --stored-units, or "
    "give the DICOM series."
)
_CHANGED = "The values have changed since petjoint wrote them, so their unit is unknown."
UNIT_DOUBTS = _ANY_SUV, _CHANGED

Record = dict[str, Any]


def sidecar_path(path: Path) -> Path:
    return (path.with_suffix("") if path.suffix.lower() == ".gz" else path).with_suffix(".json")


def describe(image: Image) -> Record:
    facts, frames = (
        {name: fact for name, fact in image.acquisition.items() if name != QFORM_FROM_SFORM},
        image.frames,
    )
    nuclides = (
        name for name, life_s in HALF_LIVES_S.items() if abs(facts.get("half_life_s", 0) / life_s - 1) < 0.01
    )
    record = {
        "Units": None if image.unit == Unit.UNKNOWN else image.unit,
        "FrameTimesStart": frames and [float(start) for start in frames.start_s],
        "FrameDuration": frames and [float(duration) for duration in frames.duration_s],
        "ManufacturersModelName": facts.get("scanner"),
        "ReconMethodName": facts.get("reconstruction"),
        "TracerName": facts.get("tracer"),
        "TracerRadionuclide": next(nuclides, None),
        "BodyWeight": facts.get("weight_kg"),
    }
    if "dose_mbq" in facts:
        record |= {"InjectedRadioactivity": facts["dose_mbq"], "InjectedRadioactivityUnits": "MBq"}
    if "uptake_time_s" in facts:
        record |= {"InjectionStart": 0, "ScanStart": facts["uptake_time_s"]}
        if not image.is_dynamic and "duration_s" in facts:
            record |= {"FrameTimesStart": [facts["uptake_time_s"]], "FrameDuration": [facts["duration_s"]]}
    if "decay_time_s" in facts:
        record |= {"InjectionStart": 0, "ImageDecayCorrectionTime": facts["decay_time_s"]}
    record["ImageDecayCorrected"] = facts.get("decay_corrected", "decay_time_s" in facts or None)
    own = {"format_version": FORMAT_VERSION, "maximum": _maximum(image), "acquisition": facts}
    if "command" in image.provenance:
        own["provenance"] = dict(image.provenance)
    return {name: value for name, value in record.items() if value is not None} | {OWN_KEY: own}


def encode(record: Record, indent: int | None = None) -> str:
    return json.dumps(record, indent=indent, default=lambda value: np.asarray(value).tolist())


def is_own(path: Path) -> bool:
    """Whether petjoint wrote this sidecar, and so may replace it."""
    try:
        return OWN_KEY in _load(path)
    except (OSError, PetjointError):
        return False


def with_records(image: Image, path: Path, embedded: str | bytes | None) -> tuple[Image, Inputs]:
    """The image with what its header's record and its sidecar say, less any written for other voxels."""
    inside, notes = json.loads(embedded) if embedded else {}, []
    beside_path = sidecar_path(path)
    beside = _load(beside_path) if beside_path.is_file() else {}
    maximum = _maximum(image) if inside or OWN_KEY in beside else 0.0
    if _is_stale(beside, maximum, beside_path):
        beside = {}
        notes.append("The sidecar was written for other voxel values, and was ignored.")
    if _is_stale(inside, maximum, path):
        if "Units" in inside and inside["Units"] != "label" and "Units" not in beside:
            notes.append(_CHANGED)
        inside = {}
    if OWN_KEY in beside:
        inside = {}
    elif "Units" in inside and "Units" in beside and _unit(inside) != _unit(beside):
        notes.append(f"The sidecar's unit is not that of the file, {inside['Units']}, so it was ignored.")
        beside = {}
    record = beside | inside
    # dcm2niix copies DICOM's Units, and drops the SUVType that says what they mean.
    if record.get("Units") == "GML":
        del record["Units"]
        notes.append(_ANY_SUV)
    return _apply(record, replace(image, notes=(*image.notes, *notes)), beside_path if beside else path)


def _maximum(image: Image) -> float:
    """Ties a record to the values: it outlasts a change of axis order or format, but not rescaling."""
    maximum = float(np.fmax.reduce(image.data, axis=None))
    return maximum if math.isfinite(maximum) else 0.0


def _is_stale(record: Record, maximum: float, path: Path) -> bool:
    if OWN_KEY not in record:
        return False
    if record[OWN_KEY]["format_version"] > FORMAT_VERSION:
        raise PetjointError(f"{path} was written by a newer petjoint. Upgrade to read it.")
    return not math.isclose(record[OWN_KEY]["maximum"], maximum, rel_tol=1e-4)


def _load(path: Path) -> Record:
    if path.stat().st_size > _MOST_BYTES:
        raise PetjointError(
            f"{path} is over {_MOST_BYTES // 10**6} MB, too large for a sidecar. Move it away."
        )
    try:
        record = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise PetjointError(f"The sidecar {path} is not valid JSON: {error}. Correct or remove it.") from None
    if not isinstance(record, dict):
        raise PetjointError(f"The sidecar {path} is not a JSON object. Correct or remove it.")
    return {name: value for name, value in record.items() if value not in (None, "", "n/a")}


def _unit(record: Record) -> Unit:
    return Unit.named(str(record["Units"]))


def _apply(record: Record, image: Image, path: Path) -> tuple[Image, Inputs]:
    unit = _unit(record) if "Units" in record else image.unit
    fields = _Fields(record, path)
    inputs = fields.inputs()
    inputs = replace(inputs, facts={**image.acquisition, **inputs.facts})
    frames = fields.frames(image) or image.frames
    return replace(image, unit=unit, frames=frames, acquisition=inputs.facts), inputs


class _Fields:
    def __init__(self, record: Record, path: Path) -> None:
        self.record, self.path = record, path

    def numbers(self, name: str) -> list[float]:
        try:
            numbers = np.asarray(self.record.get(name, []), dtype=float).ravel()
            if np.isfinite(numbers).all():
                return numbers.tolist()
        except (TypeError, ValueError):
            pass
        raise PetjointError(f"{name} in {self.path} is {self.record[name]!r:.60}. Make it a plain number.")

    def number(self, name: str) -> float | None:
        return next(iter(self.numbers(name)), None)

    def quantity(self, name: str, per_unit: dict[str, float], usual: str) -> float | None:
        unit = str(self.record.get(f"{name}Units", usual))
        if (value := self.number(name)) is None:
            return None
        if (scale := per_unit.get(unit.strip().lower().replace("µ", "u"))) is None:
            raise PetjointError(f"{name}Units in {self.path} is {unit!r:.40}. Give the value in {usual}.")
        return value * scale

    def text(self, *names: str) -> str | None:
        return " ".join(str(self.record[name]).strip() for name in names if name in self.record) or None

    def clock_s(self, name: str) -> float | None:
        with suppress(ValueError):
            clock = time.fromisoformat(self.text(name) or "")
            return 3600 * clock.hour + 60 * clock.minute + clock.second
        return None

    def injections_s(self, half_life_s: float | None) -> dict[str, float]:
        """From TimeZero, by each key that times it."""
        found = {"InjectionStart": self.number("InjectionStart")}
        zero_s, clock_s = self.clock_s("TimeZero"), self.clock_s("RadiopharmaceuticalStartTime")
        if zero_s is not None and clock_s and (half_life_s or 0) < LONG_LIVED_S:
            latest_s = (found["InjectionStart"] or LATEST_INJECTION_S - DAY_S / 2) + DAY_S / 2
            found["RadiopharmaceuticalStartTime"] = latest_s - (latest_s + zero_s - clock_s) % DAY_S
        return {name: time_s for name, time_s in found.items() if time_s is not None}

    def times(self, half_life_s: float | None) -> tuple[Record, list[Claim]]:
        """What holds whenever the injection was, and the claims about that.

        DecayCorrection is DICOM's, which converters pass on.
        """
        correction = self.text("DecayCorrection")
        # An image may be made from a late part of the scan.
        start_s = max(self.numbers("ScanStart")[:1] + self.numbers("FrameTimesStart")[:1], default=None)
        decay_s, injections_s = self.number("ImageDecayCorrectionTime"), self.injections_s(half_life_s)
        facts: Record = {}
        if correction == "NONE" or (self.text("ImageDecayCorrected") or "").lower() in ("false", "0", "no"):
            facts, decay_s = {"decay_corrected": False}, None
        elif correction == "ADMIN" and (decay_s is None or decay_s in (injections_s.values() or [decay_s])):
            facts, decay_s = {"decay_time_s": 0.0, "decay_reference": TO_INJECTION}, None
        elif not injections_s and start_s is not None and decay_s is not None and decay_s != start_s:
            facts = {"decay_after_start_s": decay_s - start_s}

        claims = []
        for key, injection_s in injections_s.items():
            uptake = {} if start_s is None else {"uptake_time_s": start_s - injection_s}
            if decay_s is None:
                claims.append(Claim(key, uptake))
                continue
            references_s = {key: decay_s}
            if rival := self.rival_reference(injection_s, decay_s):
                references_s = rival | {"ImageDecayCorrectionTime": decay_s}
            claims += [
                Claim(source, uptake | {"decay_time_s": reference_s - injection_s})
                for source, reference_s in references_s.items()
            ]
        return facts, claims

    def rival_reference(self, injection_s: float, decay_s: float) -> dict[str, float]:
        """Another key's time for the decay correction, if it is not `decay_s`."""
        scan_s, correction = self.number("ScanStart"), self.text("DecayCorrection")
        source = f"DecayCorrection {correction}"
        time_s = {"START": scan_s, "ADMIN": injection_s}.get(correction or "")
        # Frames cannot start before their scan, so these times count from its start and not from TimeZero.
        if time_s is None and scan_s and self.number("FrameTimesStart") == decay_s < scan_s:
            source, time_s = "ScanStart", scan_s
        return {} if time_s is None or time_s == decay_s else {source: time_s}

    def doses_mbq(self) -> dict[str, float | None]:
        # MBq and mCi are both in use, so a dose with no unit is no dose.
        has_unit = "InjectedRadioactivityUnits" in self.record
        dose_mbq = self.quantity("InjectedRadioactivity", _MBQ_PER_UNIT, "MBq") if has_unit else None
        # dcm2niix 1.0.20250506 labels becquerels as MBq.
        if dose_mbq and dose_mbq > LIMITS["dose_mbq"][1]:
            dose_mbq = self.numbers("InjectedRadioactivity")[0] / 1e6
        total = self.number("RadionuclideTotalDose")
        return {"InjectedRadioactivity": dose_mbq, "RadionuclideTotalDose": total and dose_in_mbq(total)}

    def inputs(self) -> Inputs:
        values = {
            "weight_kg": {
                "BodyWeight": self.quantity("BodyWeight", _KG_PER_UNIT, "kg"),
                "PatientWeight": self.number("PatientWeight"),
            },
            "dose_mbq": self.doses_mbq(),
        }
        claims = {name: claims_of(name, each) for name, each in values.items()}
        half_life_s = half_life_from(self.number("RadionuclideHalfLife"), self.text("TracerRadionuclide"))
        facts, claims["decay_time_s"] = self.times(half_life_s)
        others = {
            "half_life_s": half_life_s,
            "tracer": self.text("TracerName") or self.text("Radiopharmaceutical"),
            "scanner": self.text("Manufacturer", "ManufacturersModelName"),
            "reconstruction": self.text("ReconMethodName") or self.text("ReconstructionMethod"),
        }
        facts |= {name: value for name, value in others.items() if value}
        inputs = Inputs(facts, claims=claims).taking(*(each[0] for each in claims.values() if each))
        return self._with_own(inputs) if OWN_KEY in self.record else inputs

    def _with_own(self, inputs: Inputs) -> Inputs:
        """petjoint's own record is fuller than the BIDS fields, which count only where they were edited."""
        own = self.record[OWN_KEY].get("acquisition", {})
        facts, vouched = {**inputs.facts, **own}, {"unit", *own}
        for name in own.keys() & {"weight_kg", "dose_mbq", "decay_time_s"}:
            if inputs.facts.get(name) == own[name]:
                continue
            if self.record.get("Units") in NORMALISED:
                raise PetjointError(
                    f"{self.path} was edited: the SUV was computed with {name} {own[name]:g}. Put that back, "
                    "and give the new value as an option, such as --weight-kg."
                )
            facts[name] = inputs.facts.get(name, own[name])
            vouched.remove(name)
        return Inputs(facts, vouched=frozenset(vouched))

    def frames(self, image: Image) -> FrameTimes | None:
        starts_s, durations_s = self.numbers("FrameTimesStart"), self.numbers("FrameDuration")
        volumes = image.data.shape[3] if image.is_dynamic else 1
        # Converters often give a static scan one of the two.
        if not (starts_s or durations_s) or max(len(starts_s), len(durations_s), volumes) == 1:
            return None
        if not len(starts_s) == len(durations_s) == volumes:
            raise PetjointError(
                f"{self.path} has {len(starts_s)} frame starts and {len(durations_s)} frame durations, and "
                f"the image has {volumes} volumes. Make the three agree."
            )
        if min(durations_s) <= 0:
            raise PetjointError(
                f"FrameDuration in {self.path} holds {min(durations_s):g}. Make each positive."
            )
        injection_s = self.number("InjectionStart") or 0.0
        return FrameTimes(tuple(start - injection_s for start in starts_s), tuple(durations_s))
