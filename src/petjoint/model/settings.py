"""Every option of the joint solution, with its default and its help."""

from dataclasses import dataclass
from typing import Literal, get_args

from petjoint.model.errors import PetjointError

SegmenterName = Literal["ap", "kmeans"]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Options of the joint solution. The defaults suit clinical and animal scans alike.

    Attributes
    ----------
    keep_normal
        Count the organs' normal uptake too, which is otherwise left out.
    denoising
        Its strength: the noise is taken to be this many times what is measured. 0 turns it off.
    fwhm_sd_percent
        Standard deviation of the FWHM, which widens the intervals. By default 3 for a given FWHM, and
        otherwise what its measurement gives.
    segmenter
        How uptake classes are found: affinity propagation or k-means.
    max_step
        The largest share of the partial volume correction that an iteration before the last may apply. This
        and the next two are for studying the method; scans do not need them changed.
    stop_dice
        The loop ends when the uptake classes of two successive iterations have a Dice above this.
    max_iterations
        The loop ends after this many iterations at the latest.
    """

    keep_normal: bool = False
    denoising: float = 1.0
    fwhm_sd_percent: float | None = None
    segmenter: SegmenterName = "ap"
    max_step: float = 0.2
    stop_dice: float = 0.95
    max_iterations: int = 10

    def __post_init__(self) -> None:
        rules = {
            "denoising": (0 <= self.denoising <= 3, "from 0 to 3"),
            "fwhm_sd_percent": (0 <= (self.fwhm_sd_percent or 0) <= 50, "from 0 to 50"),
            "segmenter": (self.segmenter in get_args(SegmenterName), " or ".join(get_args(SegmenterName))),
            "max_step": (0 < self.max_step <= 1, "above 0 and at most 1"),
            "stop_dice": (0 <= self.stop_dice <= 1, "from 0 to 1"),
            "max_iterations": (1 <= self.max_iterations <= 100, "from 1 to 100"),
        }
        for name, (holds, allowed) in rules.items():
            if not holds:
                raise PetjointError(f"{name} is {getattr(self, name)!r}. It must be {allowed}.")
