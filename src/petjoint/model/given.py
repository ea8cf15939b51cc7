"""What a run was given besides its scan and settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from petjoint.model.edits import Edits
from petjoint.model.psf import Psf
from petjoint.model.region import Region


@dataclass(frozen=True, kw_only=True)
class Given:
    """A result folder keeps this, so that a review can repeat the run from the folder alone.

    Attributes
    ----------
    regions
        In the working layout, by the option that gave them, such as "within".
    notes
        What was noted while the scan and the regions were read.
    """

    psf: Psf | None = None
    edits: Edits | None = None
    regions: Mapping[str, tuple[Region, ...]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
