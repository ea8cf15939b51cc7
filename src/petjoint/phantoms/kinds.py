"""The ready-made subjects, each with the scanner that suits it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from petjoint.model.units import Unit
from petjoint.phantoms import nema
from petjoint.phantoms.lesions import Sower, tumour
from petjoint.phantoms.solids import Beads, Bent, Cylinder, Ellipsoid, Ripples, Solid
from petjoint.phantoms.subject import Grid, Part, Subject

_BQ_PER_MICROCURIE = 37_000
_PATIENT = {
    "scanner": "simulated",
    "reconstruction": "simulated",
    "sul_per_suv": 0.76,
    "uptake_time_s": 3600.0,
}
_TISSUE_SUV, _LUNG_SUV, _LIVER_SUV = 1.0, 0.35, 2.3
_TRUNK = Part(Ellipsoid((0, 0, 0), (170, 115, 400), squareness=8), _TISSUE_SUV, "soft tissue")


@dataclass(frozen=True)
class Kind:
    """`build` takes the contrast and a source of randomness; the other fields are defaults."""

    build: Callable[[float, np.random.Generator], Subject]
    grid: Grid
    fwhm_mm: float
    contrast: float
    noise: float


def _ring_of_spheres(diameters_mm: tuple[float, ...], ring_mm: float, uptake: float) -> list[Part]:
    angles = np.linspace(0, 2 * np.pi, len(diameters_mm), endpoint=False)
    centres = zip((ring_mm * np.cos(angles)).tolist(), (ring_mm * np.sin(angles)).tolist(), strict=True)
    return [
        Part(Ellipsoid((x, y, 0), diameter / 2), uptake, f"{diameter:g} mm")
        for diameter, (x, y) in zip(diameters_mm, centres, strict=True)
    ]


def nema_phantom(contrast: float, random: np.random.Generator) -> Subject:
    background = 0.44 * _BQ_PER_MICROCURIE
    insert = Cylinder((0, 0, 0), nema.LUNG_RADIUS_MM, nema.LENGTH_MM + 10)
    organs = [Part(nema.NemaBody(), background, "background"), Part(insert, 0.0, "lung insert")]
    spheres = _ring_of_spheres(nema.SPHERE_DIAMETERS_MM, nema.RING_RADIUS_MM, contrast * background)
    return Subject(organs, spheres, Unit.BQ_PER_ML)


def small_spheres(contrast: float, random: np.random.Generator) -> Subject:
    background = 6.2 * _BQ_PER_MICROCURIE
    spheres = _ring_of_spheres((10, 8, 6, 5, 4), 22, contrast * background)
    return Subject([Part(Cylinder((0, 0, 0), 45, 80), background, "background")], spheres, Unit.BQ_PER_ML)


def _lungs_and_liver() -> tuple[Solid, Solid, Solid]:
    """The right lung, the left lung and the liver of an adult, whose diaphragm is at z = 0."""
    return (
        Ellipsoid((78, -5, 85), (58, 72, 105)),
        Ellipsoid((-80, -8, 80), (54, 68, 105)),
        Ellipsoid((52, 5, -45), (88, 72, 62)),
    )


def _patient(organs: list[Part], contrast: float, random: np.random.Generator, field: Solid) -> Subject:
    """Adds ten lesions within `field`, to organs that begin with the trunk and end with lungs and liver."""
    right_lung, left_lung, liver = (organ.solid for organ in organs[-3:])
    others = [organ.solid for organ in organs[1:-3] if organ.name != organs[0].name]
    sower = Sower(random, gap_mm=20)

    def uptake(host_suv: float) -> float:
        return max(host_suv + (contrast - 1) * _TISSUE_SUV * random.uniform(0.7, 1.4), 0)

    hot = [liver, *others]
    every = [*hot, right_lung, left_lung]
    sower.add("necrotic", (20, 26), uptake(_TISSUE_SUV), field, avoid=every, necrosis=0.55)
    sower.add("in liver", (8, 15), uptake(_LIVER_SUV), liver, avoid=others)
    sower.add("touching", (9, 13), uptake(_TISSUE_SUV), field, avoid=every)
    sower.add_neighbour("touching", (8, 11), uptake(_TISSUE_SUV), gap_mm=4, within=field)
    sower.add("large", (15, 20), uptake(_TISSUE_SUV), field, avoid=every, unevenness=0.4)
    sower.add("on the liver's edge", (8, 13), uptake(_LIVER_SUV), liver, avoid=others, within=field)
    sower.add("on the lung's edge", (7, 12), uptake(_TISSUE_SUV), left_lung, avoid=hot, within=field)
    sower.add("in lung", (6, 12), uptake(_LUNG_SUV), right_lung, avoid=hot)
    sower.add("in lung", (5, 8), uptake(_LUNG_SUV), left_lung, avoid=hot)
    sower.add("small", (5, 7), uptake(_TISSUE_SUV), field, avoid=every)
    return Subject(organs, sower.lesions, Unit.SUV, _PATIENT)


def _chest_organs() -> list[Part]:
    right_lung, left_lung, liver = _lungs_and_liver()
    return [
        Part(right_lung, _LUNG_SUV, "lung"),
        Part(left_lung, _LUNG_SUV, "lung"),
        Part(liver, _LIVER_SUV, "liver"),
    ]


def tumours(contrast: float, random: np.random.Generator) -> Subject:
    return _patient([_TRUNK, *_chest_organs()], contrast, random, Ellipsoid((0, 0, 0), (160, 105, 160), 8))


def masses(contrast: float, random: np.random.Generator) -> Subject:
    """Five tumours that are far from round or even, in a trunk of soft tissue."""

    def size(typical: float) -> float:
        return float(typical * random.uniform(0.85, 1.15))

    def seed() -> int:
        return int(random.integers(1 << 31))

    def uneven(solid: Solid, name: str) -> Part:
        uptake, ripples = size(contrast * _TISSUE_SUV), Ripples(45, seed())
        return Part(solid, lambda x, y, z: uptake * (1 + 0.3 * ripples(x, y, z)), name)

    balls = (((-16, 0, -4), size(12)), ((0, 6, 4), size(11)), ((16, -2, 0), size(10)))
    lesions = [
        tumour((-90, 0, 0), size(28), size(contrast), seed=seed(), unevenness=0.5, name="lobulated"),
        tumour((85, 10, 0), size(30), size(contrast), seed=seed(), roughness=0.15, necrosis=0.68, name="rim"),
        uneven(Bent((0, 62, 0), (size(42), size(8), size(8)), size(60)), "tube"),
        uneven(Beads((0, 0, 0), balls), "fused nodes"),
        uneven(Bent((0, -75, 0), (size(38), size(6), size(26)), size(90)), "plaque"),
    ]
    return Subject([_TRUNK], lesions, Unit.SUV, _PATIENT)


def whole_body(contrast: float, random: np.random.Generator) -> Subject:
    outline = [
        Ellipsoid((0, 0, -80), (170, 115, 330), squareness=8),
        Ellipsoid((0, -10, 265), (55, 55, 70), squareness=8),
        Ellipsoid((0, 0, 380), (78, 96, 105)),
        *(Ellipsoid((side * 88, 0, -560), (78, 80, 250), squareness=8) for side in (1, -1)),
        *(Ellipsoid((side * 205, -10, -50), (42, 45, 280), squareness=8) for side in (1, -1)),
    ]
    organs = [
        *(Part(solid, _TISSUE_SUV, "soft tissue") for solid in outline),
        Part(Ellipsoid((0, 0, 405), (63, 78, 58)), 8.0, "brain"),
        Part(Ellipsoid((-8, 52, 55), (40, 38, 45)), 5.0, "heart"),
        Part(Ellipsoid((-8, 52, 58), (28, 26, 34)), 1.8, "blood pool"),
        Part(Ellipsoid((-105, -35, -60), (30, 38, 45)), 1.9, "spleen"),
        *(Part(Ellipsoid((side * 68, -50, -150), (26, 24, 50)), 4.0, "kidney") for side in (1, -1)),
        Part(Ellipsoid((0, 40, -325), (36, 32, 30)), 25.0, "bladder"),
        *_chest_organs(),
    ]
    return _patient(organs, contrast, random, Ellipsoid((0, 0, -80), (160, 105, 320), 8))


def infected_lung(contrast: float, random: np.random.Generator) -> Subject:
    """A rabbit's chest, with small granulomas and wider patches that fade towards their edges."""
    muscle, lung = 0.5, 0.25
    lungs = [Ellipsoid((side * 19, -4, 6), (17, 24, 44)) for side in (1, -1)]
    hot = [
        Part(Ellipsoid((0, 22, 8), (10, 11, 16)), 2.0, "heart"),
        Part(Ellipsoid((0, 2, -56), (36, 32, 22)), 1.2, "liver"),
    ]
    sower, avoid = Sower(random, gap_mm=2.5), [organ.solid for organ in hot]
    for index in range(24):
        uptake = max(lung + (contrast - 1) * muscle * random.uniform(0.6, 1.4), 0)
        if index < 4:
            sower.add(
                "diffuse", (5, 7.5), 0.7 * uptake, lungs[index % 2], avoid=avoid, fading=0.55, roughness=0.4
            )
        else:
            sower.add("focus", (1.3, 3.2), uptake, lungs[index % 2], avoid=avoid)
    chest = Part(Ellipsoid((0, 0, 0), (47, 44, 150), squareness=8), muscle, "soft tissue")
    organs = [chest, *(Part(solid, lung, "lung") for solid in lungs), *hot]
    return Subject(organs, sower.lesions, Unit.SUV, {**_PATIENT, "sul_per_suv": 1.0, "uptake_time_s": 2700.0})


KINDS = {
    "nema": Kind(nema_phantom, Grid((128, 128, 47), (2.73, 2.73, 3.27)), 7.0, 4.0, 1 / 11.7),
    "small-spheres": Kind(small_spheres, Grid((256, 256, 95), (0.95, 0.95, 1.9)), 3.0, 5.2, 0.1),
    "tumours": Kind(tumours, Grid((128, 96, 128), 3.0), 7.0, 6.0, 0.15),
    "masses": Kind(masses, Grid((128, 128, 40), 3.0), 7.0, 6.0, 0.15),
    "lung": Kind(infected_lung, Grid((128, 128, 120), 1.0), 2.0, 6.0, 0.15),
    "whole-body": Kind(whole_body, Grid((172, 172, 250), (4.17, 4.17, 4.2)), 7.0, 6.0, 0.15),
}
