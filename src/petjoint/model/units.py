"""The units that an image can be in."""

from __future__ import annotations

import re
from enum import StrEnum

from petjoint.model.errors import PetjointError


class Unit(StrEnum):
    """The unit of an image's values. `Unit(text)` takes any usual spelling, such as "SUV" or "kBq/cc"."""

    SUV = "SUVbw"
    SUL = "SUL"
    SUV_IDEAL_WEIGHT = "SUVibw"
    SUV_SURFACE = "SUVbsa"
    PERCENT_ID_PER_G = "%ID/g"
    BQ_PER_ML = "Bq/mL"
    KBQ_PER_ML = "kBq/mL"
    MBQ_PER_ML = "MBq/mL"
    NCI_PER_ML = "nCi/mL"
    UCI_PER_ML = "uCi/mL"
    MCI_PER_ML = "mCi/mL"
    COUNTS = "counts"
    HU = "HU"
    LABEL = "label"
    UNKNOWN = "unknown"
    # DICOM's other terms, which are only passed on. They come last, for OTHER_DICOM_UNITS.
    CPS = "CPS"
    PROPCPS = "PROPCPS"
    PROPCNTS = "PROPCNTS"
    PER_CM = "1CM"
    PCNT = "PCNT"
    CM2 = "CM2"
    MLMING = "MLMING"
    MLG = "MLG"
    MLMINML = "MLMINML"
    MLML = "MLML"
    MGMINML = "MGMINML"
    UMOLMINML = "UMOLMINML"
    UMOLML = "UMOLML"
    STDDEV = "STDDEV"

    def __repr__(self) -> str:
        return repr(self.value)

    @classmethod
    def named(cls, text: str) -> Unit:
        """The unit that a file names. Its text could hold anything, so any other is UNKNOWN."""
        return _SPELLINGS.get(_plain(text), cls.UNKNOWN)

    @classmethod
    def _missing_(cls, value: object) -> Unit:
        if unit := _SPELLINGS.get(_plain(str(value))):
            return unit
        raise PetjointError(
            f"There is no unit {value!r}. Give SUVbw, SUL, Bq/mL, kBq/mL or another petjoint.Unit, or leave "
            "the unit out."
        )


OTHER_DICOM_UNITS = tuple(Unit)[tuple(Unit).index(Unit.CPS) :]
# These are divided by the injected dose.
NORMALISED = (Unit.SUV, Unit.SUL, Unit.SUV_IDEAL_WEIGHT, Unit.SUV_SURFACE, Unit.PERCENT_ID_PER_G)


def _plain(text: str) -> str:
    return re.sub("(cc|cm3)$", "ml", re.sub(r"[^a-z0-9]", "", re.sub("[µμ]", "u", text.lower())))


_SPELLINGS = {
    **{_plain(unit): unit for unit in Unit},
    **dict.fromkeys(("suv", "gml", "gmlsuvbw", "suvbwgml"), Unit.SUV),
    **dict.fromkeys(("idml", "iag", "iaml"), Unit.PERCENT_ID_PER_G),
    "suvlbm": Unit.SUL,
    "cnts": Unit.COUNTS,
}
