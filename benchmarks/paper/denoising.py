"""Tables 1 and 2: regional means beside other denoisers."""

from functools import partial

import numpy as np

import petjoint
from benchmarks.paper.measures import noise_left, quality
from benchmarks.paper.peers import PEERS, Peer
from benchmarks.paper.samples import PATIENT_FWHM_MM, Sample
from petjoint.restoration.anatomical_guide import anatomy_guide

ORIGINAL, OURS, GUIDED = "Original", "Regional means", "Regional means with anatomy"
Scores = dict[str, dict[str, float]]
Tuning = dict[str, dict[str, float]]


def by_peer(peer: Peer, setting: dict[str, float], sample: Sample) -> np.ndarray:
    image = sample.scan.data.copy()
    guide = anatomy_guide(sample.anatomy, sample.scan) if peer.needs_anatomy else None
    for crop in sample.crops:
        anatomy = None if guide is None else guide[crop]
        image[crop] = peer(sample.scan.data[crop], sample.scene, setting, anatomy)
    return image


def tune(sample: Sample) -> Tuning:
    """Each peer's setting with the least error against the noiseless scan."""

    def best(peer: Peer) -> dict[str, float]:
        return min(
            peer.settings,
            key=lambda setting: noise_left(by_peer(peer, setting, sample), sample.truth, sample.scored)[
                "noise"
            ],
        )

    return {peer.name: best(peer) for peer in PEERS}


def compare_denoisers(sample: Sample, tuning: Tuning) -> Scores:
    images = {ORIGINAL: sample.scan.data}
    for peer in PEERS:
        if sample.anatomy or not peer.needs_anatomy:
            images[peer.name] = by_peer(peer, tuning[peer.name], sample)
    images[OURS] = petjoint.denoise(sample.scan, threads=1).data
    if sample.anatomy:
        images[GUIDED] = petjoint.denoise(sample.scan, anatomy=sample.anatomy, threads=1).data
    return {name: quality(image, sample) for name, image in images.items()}


def before_and_after(sample: Sample) -> Scores:
    run = partial(petjoint.run, sample.scan, sample.truth.psf if sample.truth else PATIENT_FWHM_MM, threads=1)
    result = run()
    images = {ORIGINAL: result.scan, "Denoised": result.denoised, "Corrected": result.corrected}
    images["Corrected in one iteration"] = run(max_iterations=1).corrected
    return {name: quality(image.data, sample) for name, image in images.items()}
