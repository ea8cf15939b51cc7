"""The response class by PERCIST 1.0 (Wahl et al. 2009), on the uncorrected images."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from petjoint.measures.peak_sphere import CLINICAL_PEAK_ML, peak_ml_of
from petjoint.model.comparison import (
    Alignment,
    Change,
    LesionChange,
    Percist,
    Reference,
    ReferenceOrgan,
    Response,
    TimePoint,
)
from petjoint.response.checks import (
    TITLES,
    differ,
    lesion_checks,
    numbered,
    reference_checks,
    run_checks,
    stated,
    tracers_differ,
)
from petjoint.response.rounding import against

CHANGE_PERCENT, _CHANGE_SUL, _TLG_RISE_PERCENT = 30, 0.8, 75
_MEASURABLE_MEANS = {"liver": 1.5, "aorta": 2.0}
_LIKE_BACKGROUND = 1.2
# Two means of about 10 mL of liver differ by up to this many SD of its voxels.
_LIKE_LIVER_SDS = 0.5


def assess(
    runs: Sequence[TimePoint],
    lesions: Sequence[LesionChange],
    alignment: Alignment,
    organ: ReferenceOrgan,
    find_references: Callable[[], tuple[Reference, Reference] | str],
) -> Percist:
    """`find_references` gives those of both scans, or the reason why there are none."""
    percist = Percist(response=None, reason="", checks=run_checks(runs, alignment))
    if obstacle := _obstacle(runs, lesions, alignment):
        return replace(percist, reason=obstacle)
    if isinstance(references := find_references(), str):
        return replace(percist, reason=references, lacks_reference=True)
    before, after = references
    peaks = [lesion.changes["sul_peak"] for lesion in lesions]
    # Uptake counts whether or not a run outlined it, and so does what is left of a vanished lesion.
    earlier = [peak.baseline for peak, each in zip(peaks, lesions, strict=True) if each.status != "new"]
    target = Change(
        max((peak for peak in earlier if peak is not None), default=None),
        max((peak.followup for peak in peaks if peak.followup is not None), default=None),
    )
    measurable_sul = _MEASURABLE_MEANS[organ] * before.mean + 2 * before.sd
    response: Response | None = None
    if (target.baseline or 0) < measurable_sul:
        reason = f"No baseline lesion reaches the measurable SULpeak of {measurable_sul:.2f}."
    else:
        # PERCIST's two thresholds of measurability give the liver that goes with an aorta.
        liver = replace(after, mean=after.mean * _MEASURABLE_MEANS[organ] / _MEASURABLE_MEANS["liver"])
        response, reason = _classify(lesions, target, liver, runs[1].sul_per_unit or 0)
    return Percist(
        response=response,
        reason=reason,
        checks=(*percist.checks, *reference_checks(organ, before, after), *lesion_checks(lesions)),
        organ=organ,
        references=references,
        measurable_sul=measurable_sul,
        target=target if response else None,
    )


def _obstacle(runs: Sequence[TimePoint], lesions: Sequence[LesionChange], alignment: Alignment) -> str | None:
    if not alignment.holds and not all(lesion.corrected_by_user for lesion in lesions):
        return "The scans do not align. If they are of one patient, give every match with --matches."
    if peak_ml_of(runs[0].scan) != CLINICAL_PEAK_ML:
        return "PERCIST is for patients, with the peak in a sphere of 1 mL."
    for title, run in zip(TITLES, runs, strict=True):
        if not run.sul_per_unit:
            return (
                f"PERCIST needs SUL, which the {title} run cannot give. Run it again in SUV, "
                "with weight, height and sex."
            )
    if tracers_differ(runs):
        return f"The scans are of different tracers, {' and '.join(stated(runs, 'tracer'))}."
    if differ(formulas := stated(runs, "lean_mass")):
        return f"The SULs follow different formulas, {' and '.join(formulas)}. Run both with one --lean-mass."
    return None


def _classify(
    lesions: Sequence[LesionChange], target: Change, liver: Reference, sul_per_unit: float
) -> tuple[Response | None, str]:
    present = [lesion for lesion in lesions if lesion.status != "vanished"]
    shared = [lesion for lesion in lesions if lesion.status in ("matched", "vanished")]
    tlgs = [lesion.changes["sul_tlg"] for lesion in shared]
    tlg = Change(sum(each.baseline or 0 for each in tlgs), sum(each.followup or 0 for each in tlgs))
    tlg_has_risen = (tlg.percent or 0) > _TLG_RISE_PERCENT
    tlg_moved = f"TLG rose by {against(tlg.percent or 0, _TLG_RISE_PERCENT)}%"
    unseen = [lesion.changes["sul_peak"] for lesion in lesions if lesion.is_outside]
    is_known = not any(peak.baseline == target.baseline for peak in unseen)
    moved = f"The hottest lesion's SULpeak {_moved(target)}" if is_known else ""

    if new := [lesion for lesion in lesions if lesion.status == "new"]:
        return "PMD", _sentences(
            f"{numbered(new).capitalize()} {'is' if len(new) == 1 else 'are'} new", moved
        )
    if risen := [lesion for lesion in present if _has_risen(lesion.changes["sul_peak"])]:
        worst = max(risen, key=lambda lesion: lesion.changes["sul_peak"].followup or 0)
        peak = worst.changes["sul_peak"]
        also = [lesion for lesion in risen if lesion is not worst]
        return "PMD", _sentences(
            f"The SULpeak of {numbered([worst])} {_moved(peak)}",
            f"That of {numbered(also)} rose too" if also else "",
            moved if peak != target else "",
        )
    if not is_known:
        return None, "The hottest baseline lesion lies outside the follow-up scan."
    if _has_risen(target):
        where = (
            "outside the baseline scan"
            if any(peak.followup == target.followup for peak in unseen)
            else "where a lesion vanished"
        )
        return None, f"The follow-up's hottest uptake lies {where}, and may not be new."
    percent, step_sul = _sizes(target)
    if tlg_has_risen and percent >= 0:
        return "PMD", f"{tlg_moved}, with no fall in SULpeak."
    residue = [
        lesion for lesion in lesions if lesion in present or not _has_faded(lesion, liver, sul_per_unit)
    ]
    above = [lesion for lesion in lesions if not _is_below(lesion, liver, sul_per_unit)]
    if not residue and not above:
        return "CMR", "Every lesion has faded into its background, and none is above the liver."
    if percent > -CHANGE_PERCENT or step_sul > -_CHANGE_SUL:
        short = {
            f"{CHANGE_PERCENT}%": -CHANGE_PERCENT < percent <= CHANGE_PERCENT,
            f"{_CHANGE_SUL} SUL": -_CHANGE_SUL < step_sul <= _CHANGE_SUL,
        }
        bounds = " and ".join(bound for bound, is_short in short.items() if is_short)
        return "SMD", f"{moved}. A change must {'exceed' if percent > 0 else 'reach'} {bounds} to count."
    if tlg_has_risen:
        return "SMD", f"{moved}, but {tlg_moved}."
    left = "" if residue else f"What is left of {numbered(above)} is above the liver's mean"
    return "PMR", _sentences(f"{moved}, with no progression elsewhere", left)


def _sentences(*texts: str) -> str:
    return " ".join(f"{text}." for text in texts if text)


def _sizes(peak: Change) -> tuple[float, float]:
    """In percent and in SUL, rounded so that a fall from 10 to 7 is one of 30%."""
    return round(peak.percent or 0, 6), round((peak.followup or 0) - (peak.baseline or 0), 6)


def _moved(peak: Change) -> str:
    percent, step_sul = _sizes(peak)
    return (
        f"{'rose' if step_sul > 0 else 'fell'} by {against(percent, CHANGE_PERCENT)}% "
        f"({against(step_sul, _CHANGE_SUL, 2)} SUL), from {peak.baseline:.2f} to {peak.followup:.2f}"
    )


def _has_risen(peak: Change) -> bool:
    percent, step_sul = _sizes(peak)
    return percent > CHANGE_PERCENT and step_sul > _CHANGE_SUL


def _has_faded(lesion: LesionChange, liver: Reference, sul_per_unit: float) -> bool:
    """No part of its place can be told from the tissue around it."""
    around = (lesion.sightings[1].background or 0) * sul_per_unit
    return (lesion.changes["sul_peak"].followup or 0) <= max(_LIKE_BACKGROUND * around, around + 2 * liver.sd)


def _is_below(lesion: LesionChange, liver: Reference, sul_per_unit: float) -> bool:
    """Noise lifts the peak of any piece of liver above the liver's mean, so there the place's mean counts."""
    place, slack = lesion.sightings[1], _LIKE_LIVER_SDS * liver.sd
    if (place.background or 0) * sul_per_unit >= liver.mean - slack:
        return place.measures.get("mean", 0) * sul_per_unit <= liver.mean + slack
    return place.measures.get("sul_peak", 0) <= liver.mean
