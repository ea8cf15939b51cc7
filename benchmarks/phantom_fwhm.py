"""How well the phantom analysis recovers the FWHM, over simulated phantoms of every sort."""

import numpy as np

import petjoint
from petjoint.calibration.resolution import measure_resolution

PHANTOMS = 60


def main() -> None:
    random, errors, sds, refused = np.random.default_rng(0), [], [], 0
    for seed in range(PHANTOMS):
        transaxial, axial = random.uniform(4, 10) * np.array([1, random.uniform(0.8, 1.2)])
        pixel_mm = random.uniform(2, min(0.75 * transaxial, 4.5))
        made = petjoint.simulate(
            "nema",
            seed=seed,
            fwhm_mm=(transaxial, transaxial, axial),
            voxel_mm=(pixel_mm, pixel_mm, random.uniform(2, 3.5)),
            contrast=random.uniform(4, 10),
            noise=random.uniform(0.05, 0.35),
            rotation_deg=(*random.uniform(-4, 4, 2), random.uniform(0, 360)),
            shift_mm=random.uniform(-15, 15, 3),
        )
        try:
            found = measure_resolution(made.scan)
        except petjoint.PetjointError as error:
            print(f"Phantom {seed}: {error}")
            refused += 1
            continue
        errors.append(np.divide(found.psf.fwhm_mm, made.psf.fwhm_mm)[1:] - 1)
        sds.append(np.divide(found.fwhm_sd_mm, found.psf.fwhm_mm)[1:])
    print(f"{refused} of {PHANTOMS} refused")
    for axis, error, sd in zip(("transaxial", "axial"), np.transpose(errors), np.transpose(sds), strict=True):
        print(
            f"{axis}: bias {error.mean():+.1%}, RMS error {np.sqrt(np.mean(error**2)):.1%}, worst "
            f"{np.abs(error).max():.1%}, median stated SD {np.median(sd):.1%}, "
            f"within 2 SD {np.mean(np.abs(error) < 2 * sd):.0%}"
        )


if __name__ == "__main__":
    main()
