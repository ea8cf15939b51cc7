"""Every option of the classic partial volume corrections, with its default and its help."""

import re
from dataclasses import dataclass

from petjoint.model.errors import PetjointError

MEANS_ONLY = ("gtm", "labbe")
VOXELWISE = ("rbv", "iy", "mtc", "mg", "stc")
DECONVOLUTIONS = ("rl", "vc")
DECONVOLUTION_ITERATIONS = 10
_DEFAULT_STOP = 0.01
_MOST_ITERATIONS = 100_000


@dataclass(frozen=True, kw_only=True)
class PvcSettings:
    """Options of `pvc`.

    Attributes
    ----------
    method
        Region means by gtm (geometric transfer matrix) or labbe. An image by rbv (region-based voxel-wise),
        iy (iterative Yang), mtc (multi-target), mg (Müller-Gärtner) or stc (single-target). Deconvolution by
        rl (Richardson-Lucy) or vc (Van Cittert). Or a chain, such as labbe+rbv, iy+rl or labbe+mtc+vc.
    iterations
        For iy and stc, which by default go on until the means settle, and for rl and vc, by default 10.
    deconvolution_iterations
        For rl and vc, where they follow iy or stc and need a count of their own.
    alpha
        The step of vc, above 0 and below 2.
    stop
        vc ends once its update is below this share of the image: by default 0.01, or 0 with given iterations.
    allow_negative
        Let vc give values below 0.
    grey
        For mg, the labels of grey matter, such as 3,42,1000-2035. By default, the region named GM, or 1.
    """

    method: str
    iterations: int | None = None
    deconvolution_iterations: int | None = None
    alpha: float = 1.5
    stop: float | None = None
    allow_negative: bool = False
    grey: str | None = None

    def __post_init__(self) -> None:
        names, regional = self._names, self.regional
        first = ["labbe"] if self.labbe and regional in ("rbv", "mtc", "mg") else []
        last = [self.deconvolution] if self.deconvolution and regional not in MEANS_ONLY else []
        if sorted(names) != sorted([*first, *([regional] if regional else []), *last]):
            raise PetjointError(
                f"There is no method {self.method!r}. Choose from "
                f"{', '.join(MEANS_ONLY + VOXELWISE + DECONVOLUTIONS)}, or a chain such as labbe+rbv+vc."
            )
        for name in ("iterations", "deconvolution_iterations"):
            count = getattr(self, name)
            if count is not None and not (1 <= count <= _MOST_ITERATIONS and count == int(count)):
                raise PetjointError(f"{name} is {count!r}. Give a whole number from 1 to {_MOST_ITERATIONS}.")
        if not 0 < self.alpha < 2:
            raise PetjointError(f"alpha is {self.alpha!r}. Van Cittert converges only above 0 and below 2.")
        if not 0 <= (self.stop or 0) < 1:
            raise PetjointError(f"stop is {self.stop!r}. It must be at least 0 and below 1.")
        self.grey_ranges()

    def grey_ranges(self) -> list[tuple[int, int]]:
        """The first and last label of each run of labels in `grey`."""
        if self.grey is None:
            return []
        runs = [re.fullmatch(r"(\d+)(?:-(\d+))?", run) for run in re.findall(r"[^][,;()\s]+", str(self.grey))]
        if not runs or not all(runs):
            raise PetjointError(
                f"Cannot read the grey matter labels {self.grey!r}. Give them as 3,42,1000-2035."
            )
        return [(int(run[1]), int(run[2] or run[1])) for run in runs if run]

    @property
    def _names(self) -> list[str]:
        return [name.strip() for name in str(self.method).lower().replace("é", "e").split("+")]

    @property
    def regional(self) -> str | None:
        """The region-based method, if there is one."""
        return next((name for name in VOXELWISE + MEANS_ONLY if name in self._names), None)

    @property
    def labbe(self) -> bool:
        return "labbe" in self._names

    @property
    def deconvolution(self) -> str | None:
        return next((name for name in DECONVOLUTIONS if name in self._names), None)

    @property
    def given_deconvolution_iterations(self) -> int | None:
        return self.deconvolution_iterations or (None if self.regional in ("iy", "stc") else self.iterations)

    @property
    def effective_stop(self) -> float:
        if self.stop is not None:
            return self.stop
        return 0.0 if self.given_deconvolution_iterations else _DEFAULT_STOP

    @property
    def clips_negatives(self) -> bool:
        return self.deconvolution == "rl" or (self.deconvolution == "vc" and not self.allow_negative)

    def unused(self) -> list[str]:
        """A note for each option that was given and that this method does not take."""
        used = {
            "iterations": self.deconvolution or self.regional in ("iy", "stc"),
            "deconvolution_iterations": self.deconvolution,
            **dict.fromkeys(("alpha", "stop", "allow_negative"), self.deconvolution == "vc"),
            "grey": self.regional == "mg",
        }
        return [
            f"{name} has no effect on the method {self.method}."
            for name, applies in used.items()
            if not applies and getattr(self, name) != getattr(PvcSettings, name)
        ]
