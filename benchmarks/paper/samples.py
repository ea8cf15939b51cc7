"""The scans that images are measured on, with their regions."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import ndimage

import petjoint
from petjoint import Image
from petjoint.model.image import Box
from petjoint.model.patch import box_around, box_between, grow_box
from petjoint.phantoms.simulation import Simulation
from petjoint.restoration.scene import Scene

_MARGIN_VOX = 4
# Assumed: the real scans come with no measured resolution.
PATIENT_FWHM_MM = 8
# Model-placed on slices of the scans: centre in RAS millimetres, and radius.
LIVER, THIGH_MUSCLE = ((68, -16, -381), 20), ((68, -26, -790), 20)
GLUTEAL_MUSCLE = ((-120, -90, -600), 15)


@dataclass(frozen=True, eq=False)
class Sample:
    """A scan in the working layout, with masks of hot and of uniform regions. Peers see only `crops`."""

    scan: Image
    hot: list[np.ndarray]
    uniform: list[np.ndarray]
    crops: list[Box]
    anatomy: Image | None = None
    truth: Simulation | None = None

    @cached_property
    def scene(self) -> Scene:
        return Scene.of(self.scan)

    @cached_property
    def scored(self) -> np.ndarray:
        return _interior(self.crops, self.scan.data.shape)


def lesion_masks(simulation: Simulation) -> list[np.ndarray]:
    masks = (simulation.lesions.data == lesion.label for lesion in simulation.table)
    return [mask for mask in masks if mask.any()]


def simulated(simulation: Simulation, around: np.ndarray | None = None) -> Sample:
    """The crop holds a mask, by default that of all the lesions."""
    crops = [_crop(simulation.lesions.data > 0 if around is None else around)]
    uniform = (simulation.flat.data > 0) & _interior(crops, simulation.scan.data.shape)
    return Sample(simulation.scan, lesion_masks(simulation), [uniform], crops, simulation.organs, simulation)


def tuning_patient(seed: int) -> Sample:
    """A simulated patient with the real ones' voxels, cropped around the tumours that lie near the liver."""
    simulation = petjoint.simulate(
        "tumours", seed=seed, voxel_mm=(4.7, 4.7, 3.27), fwhm_mm=PATIENT_FWHM_MM, threads=1
    )
    labels = [lesion.label for lesion in simulation.table if "liver" in lesion.name]
    return simulated(simulation, ndimage.binary_dilation(np.isin(simulation.lesions.data, labels), None, 6))


def whole_body(data: Path) -> Sample:
    folder = data / "sarcoma-wholebody"
    scan = petjoint.read(folder / "image").canonical()
    tumour = _region(folder / "mask" / "1-1.dcm", scan, "GTV_Mass")
    liver, muscle = _ball(scan, *LIVER), _ball(scan, *THIGH_MUSCLE)
    crops = [_crop(tumour | muscle), _crop(ndimage.binary_dilation(liver, None, 4))]
    return Sample(scan, [tumour], [liver, muscle], crops)


def pet_ct(data: Path) -> Sample:
    folder = data / "sarcoma-cohort" / "STS_002"
    scan, ct = (petjoint.read(folder / f"{name}_image.nii.gz").canonical() for name in ("PET", "CT"))
    tumour, muscle = _region(folder / "PET_mask.nii.gz", scan, ""), _ball(scan, *GLUTEAL_MUSCLE)
    return Sample(scan, [tumour], [muscle], [_whole(scan)], ct)


def _whole(scan: Image) -> Box:
    return box_between((0, 0, 0), scan.data.shape)


def _crop(mask: np.ndarray) -> Box:
    return grow_box(box_around(mask), _MARGIN_VOX, mask.shape)


def _interior(crops: list[Box], shape: tuple[int, ...]) -> np.ndarray:
    inside = np.zeros(shape, bool)
    for crop in crops:
        inside[grow_box(crop, -_MARGIN_VOX, shape)] = True
    return inside


def _region(path: Path, scan: Image, name: str) -> np.ndarray:
    region = next(region for region in petjoint.read_regions(path, scan) if name in region.name)
    return region.mask.within(_whole(scan))


def _ball(scan: Image, centre_mm: tuple[float, float, float], radius_mm: float) -> np.ndarray:
    centre_vox = (np.linalg.inv(scan.affine) @ (*centre_mm, 1))[:3]
    axes = zip(np.indices(scan.data.shape, sparse=True), centre_vox, scan.spacing_mm, strict=True)
    return sum(((index - centre) * step) ** 2 for index, centre, step in axes) <= radius_mm**2
