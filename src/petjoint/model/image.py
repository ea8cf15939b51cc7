"""An image with its place in the world, and the layout that the steps work in."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from nibabel import Nifti1Image, orientations
from nibabel.spatialimages import SpatialImage

from petjoint.model.errors import PetjointError
from petjoint.model.tables import summary_text
from petjoint.model.units import Unit

Box = tuple[slice, slice, slice]


@dataclass(frozen=True)
class FrameTimes:
    """When each frame of a dynamic scan began, from injection where that is known, and how long it lasted."""

    start_s: tuple[float, ...]
    duration_s: tuple[float, ...]


@dataclass(frozen=True, eq=False, repr=False)
class DicomSource:
    """The files that a scan was read from, and whose it is. This is never shown or saved."""

    files: tuple[Path, ...]
    patient_id: str
    frame_of_reference: str


@dataclass(frozen=True, eq=False, repr=False)
class Image:
    """A scan or a label map.

    Attributes
    ----------
    data
        Three spatial axes, and for a dynamic scan a fourth for time.
    affine
        Takes voxel indices to RAS millimetres.
    unit
        The `Unit` of `data`, or any usual spelling of it, such as "SUV" or "Bq/mL".
    frames
        The timing of a dynamic scan, where it is known.
    acquisition
        JSON-ready facts about the scan, such as the inputs of its SUV. Nothing in it identifies a patient.
        Where known, it has "sul_per_suv", "uptake_time_s", "scanner" and "reconstruction".
    notes
        What a user should know about how the image was read or made.
    source
        Set if the image came from DICOM, so that results can be tied to its study.
    provenance
        The options and checksums with which it was read or made.
    """

    data: np.ndarray
    affine: np.ndarray
    unit: Unit | str = Unit.UNKNOWN
    frames: FrameTimes | None = None
    acquisition: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    source: DicomSource | None = field(default=None, repr=False)
    provenance: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "data", np.asarray(self.data))
        object.__setattr__(self, "affine", np.asarray(self.affine, dtype=float))
        object.__setattr__(self, "unit", Unit(self.unit))
        if self.data.ndim not in (3, 4) or self.data.size == 0:
            raise PetjointError(
                f"The image has shape {self.data.shape}. Give a 3D volume, or a 4D series of volumes."
            )
        if (
            self.affine.shape != (4, 4)
            or not np.isfinite(self.affine).all()
            or np.linalg.matrix_rank(self.affine[:3, :3]) < 3
        ):
            raise PetjointError(
                "The image's affine is not an invertible 4×4 matrix, so its voxels have no size or "
                "position. Correct the header, or convert the scan again."
            )

    def __repr__(self) -> str:
        return summary_text(f"{type(self).__name__}: {self.grid_text}, unit {self.unit}", self.notes)

    @property
    def grid_text(self) -> str:
        sides = " × ".join(map(str, self.data.shape[:3]))
        frames = f", {self.data.shape[3]} frames" if self.is_dynamic else ""
        return f"{sides} voxels of {' × '.join(f'{side:.3g}' for side in self.spacing_mm)} mm{frames}"

    def to_nibabel(self) -> Nifti1Image:
        """The voxels in their place. The unit and times stay behind; `petjoint.write` keeps those too."""
        image = Nifti1Image(self._numbers, self.affine, dtype=self._numbers.dtype)
        image.set_sform(self.affine, "scanner")
        image.set_qform(self.affine, "scanner")
        image.header.set_xyzt_units("mm", "sec")
        return image

    def to_simpleitk(self) -> Any:
        """The same as a `SimpleITK.Image`, whose positions are in LPS."""
        import SimpleITK

        axes, affine = self.data.ndim, np.diag([-1, -1, 1, 1]) @ self.affine
        direction = np.eye(axes)
        direction[:3, :3] = affine[:3, :3] / self.spacing_mm
        image = SimpleITK.GetImageFromArray(self._numbers.T, isVector=False)
        image.SetDirection(direction.ravel().tolist())
        image.SetSpacing([*self.spacing_mm.tolist(), 1.0][:axes])
        image.SetOrigin([*affine[:3, 3].tolist(), 0.0][:axes])
        return image

    @property
    def _numbers(self) -> np.ndarray:
        return self.data.view(np.uint8) if self.data.dtype == bool else self.data

    @property
    def spacing_mm(self) -> np.ndarray:
        """The voxel's size along each spatial axis of `data`."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def voxel_ml(self) -> float:
        return float(abs(np.linalg.det(self.affine[:3, :3]))) / 1000

    @property
    def is_dynamic(self) -> bool:
        return self.data.ndim == 4

    def frame_columns(self, index: int) -> dict[str, Any]:
        """How tables name a frame: its number from 1, and its times if they are known."""
        times = self.frames
        return {
            "frame": index + 1,
            "start_s": times.start_s[index] if times else None,
            "duration_s": times.duration_s[index] if times else None,
        }

    def same_grid(self, other: Image) -> bool:
        return self.data.shape[:3] == other.data.shape[:3] and np.allclose(
            self.affine, other.affine, atol=1e-3 * self.spacing_mm.min()
        )

    def canonical(self, *, copy: bool = True) -> Image:
        """The working layout: the same voxels in C order, with axes nearest to the scanner's x, y and z.

        Working in one layout is what makes results independent of a file's axis order. Without `copy`
        the data is only a view, in whatever order it is stored.
        """
        turn = orientations.io_orientation(self.affine)
        view = orientations.apply_orientation(self.data, turn)
        return replace(
            self,
            data=np.ascontiguousarray(view) if copy else view,
            affine=self.affine @ orientations.inv_ornt_aff(turn, self.data.shape[:3]),
        )

    def from_canonical(self, data: np.ndarray) -> np.ndarray:
        """A view, in this image's axis order, of an array in the working layout."""
        back = orientations.ornt_transform(
            orientations.axcodes2ornt("RAS"), orientations.io_orientation(self.affine)
        )
        return orientations.apply_orientation(data, back)


@runtime_checkable
class ItkImage(Protocol):
    """Stands for `SimpleITK.Image`, which is slow to import."""

    def GetDirection(self) -> tuple[float, ...]: ...
    def GetPixelID(self) -> int: ...


AnyImage = Image | SpatialImage | ItkImage
ImageSource = str | Path | AnyImage
