"""Repeat the paper's experiments on one thread, and write docs/experiments.md with its figures."""

import argparse
import logging
from pathlib import Path

import SimpleITK as sitk

import petjoint
from benchmarks.paper import ablation, denoising, page, peers, recovery, samples, variants

TUNING_SEED = 0
log = logging.getLogger("paper")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Peers' results are kept in {peers.CACHE}.")
    parser.add_argument("--data", type=Path, required=True, help="holds sarcoma-wholebody and sarcoma-cohort")
    parser.add_argument(
        "--docs", type=Path, default=Path(__file__).parents[2] / "docs", help="where to write"
    )
    parser.add_argument("--seeds", type=int, default=5, help="how many scans of each subject, 2 or more")
    options = parser.parse_args()
    seeds = range(1, options.seeds + 1)
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%X")
    log.setLevel(logging.INFO)
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    patients = [samples.whole_body(options.data), samples.pet_ct(options.data)]
    figures = options.docs / "experiments"
    figures.mkdir(parents=True, exist_ok=True)

    log.info("Tuning the peers")
    for_phantom = denoising.tune(samples.simulated(petjoint.simulate("nema", seed=TUNING_SEED, threads=1)))
    for_patients = denoising.tune(samples.tuning_patient(TUNING_SEED))

    log.info("Tables 1 and 2")
    phantoms = [petjoint.simulate("nema", seed=seed, threads=1) for seed in seeds]
    lungs = (petjoint.simulate("lung", seed=seed, threads=1) for seed in seeds)
    tables = {
        "phantom": [denoising.compare_denoisers(samples.simulated(each), for_phantom) for each in phantoms],
        "patients": [denoising.compare_denoisers(patient, for_patients) for patient in patients],
        "joint_patients": [denoising.before_and_after(patient) for patient in patients],
        "joint_lung": [denoising.before_and_after(samples.simulated(lung)) for lung in lungs],
    }

    log.info("Figures 5 and 6")
    corrected = [(phantom, recovery.corrections(phantom)) for phantom in phantoms]
    recovery.draw_profiles(*corrected[0], figures / "profiles.png")
    recovery.draw_recovery(corrected, figures / "recovery.png")
    tables["recovery"] = [
        {name: recovery.recovery_scores(image, phantom) for name, image in images.items()}
        for phantom, images in corrected
    ]

    log.info("Variants of the method")
    text = page.render(
        **tables,
        tunings=(for_phantom, for_patients),
        peers=peers.PEERS,
        default_pvc=recovery.OURS,
        parts=variants.PARTS,
        neither=variants.NEITHER,
        loopless=(variants.ONE_ITERATION, variants.ONE_CLASS),
        ablated=ablation.ablate(seeds, for_patients[peers.DIFFUSION.name]),
        patient_fwhm_mm=samples.PATIENT_FWHM_MM,
        seeds=len(seeds),
    )
    (options.docs / "experiments.md").write_text(text, encoding="utf-8")
    log.info("Wrote %s", options.docs / "experiments.md")


if __name__ == "__main__":
    main()
