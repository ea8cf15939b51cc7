"""The response class by PERCIST 1.0 (Wahl et al. 2009), on the uncorrected images."""

from collections.abc import Sequence
from dataclasses import replace

from petjoint.model.comparison import (
    Alignment,
    Change,
    Check,
    LesionChange,
    Percist,
    Point,
    Reference,
    ReferenceOrgan,
    Response,
    TimePoint,
)
from petjoint.model.image import Image
from petjoint.model.units import Unit
from petjoint.response.reference import measure_reference

TITLES = ("baseline", "follow-up")
_CHANGE_SHARE, _CHANGE_SUL, _TLG_RISE_SHARE = 0.3, 0.8, 0.75
_REFERENCE_SHARE, _REFERENCE_SUL, _UPTAKE_TIME_S = 0.2, 0.3, 15 * 60
_MEASURABLE_MEANS = {"liver": 1.5, "aorta": 2.0}
_LIKE_BACKGROUND = 1.2
_HEIGHT_CM = 5
# Muscle and fat, which a mistaken point most often hits, stay below this SUL.
_PLAUSIBLE_SUL = {"liver": (1.0, 4.0), "aorta": (0.6, 3.0)}


def _sul_per_unit(scan: Image) -> float | None:
    return {Unit.SUL: 1.0, Unit.SUV: scan.acquisition.get("sul_per_suv")}.get(Unit(scan.unit))


def _run_checks(runs: tuple[TimePoint, TimePoint], alignment: Alignment) -> tuple[Check, ...]:
    """The checks that need no reference."""
    unreviewed = [title for title, run in zip(TITLES, runs, strict=True) if not run.reviewed]
    checks = [
        Check(
            "Both runs reviewed",
            not unreviewed,
            f"{' and '.join(unreviewed)} unreviewed" if unreviewed else "",
        ),
        Check("Scans aligned", alignment.holds, f"correlation {alignment.correlation:.2f}"),
        _patient_check(runs),
    ]
    times_s = [run.scan.acquisition.get("uptake_time_s") for run in runs]
    before, after = times_s
    near = None if before is None or after is None else abs(after - before) <= _UPTAKE_TIME_S
    detail = " and ".join("unknown" if time_s is None else f"{time_s / 60:.0f} min" for time_s in times_s)
    checks.append(Check("Uptake times within 15 min", near, detail))
    for fact in ("scanner", "reconstruction"):
        stated = [" ".join(str(run.scan.acquisition.get(fact) or "").split()) for run in runs]
        same = stated[0].casefold() == stated[1].casefold() if all(stated) else None
        checks.append(
            Check(f"Same {fact}", same, " and ".join(dict.fromkeys(each or "unknown" for each in stated)))
        )
    return tuple(checks)


def _patient_check(runs: tuple[TimePoint, TimePoint]) -> Check:
    """Results hold no identifiers, so only these can show that two patients were mixed up."""
    sexes, heights_cm = ([run.scan.acquisition.get(fact) for run in runs] for fact in ("sex", "height_cm"))
    agreements = {}
    if all(sexes):
        agreements["sex"] = sexes[0] == sexes[1]
    if heights_cm[0] and heights_cm[1]:
        agreements["height"] = abs(heights_cm[0] - heights_cm[1]) <= _HEIGHT_CM
    detail = ", ".join(f"{fact} {'agrees' if same else 'differs'}" for fact, same in agreements.items())
    return Check("Same sex and height", all(agreements.values()) if agreements else None, detail)


def assess(
    runs: tuple[TimePoint, TimePoint],
    lesions: Sequence[LesionChange],
    alignment: Alignment,
    organ: ReferenceOrgan | None,
    centres_mm: Sequence[Point],
) -> Percist:
    checks = _run_checks(runs, alignment)
    # Unaligned, every lesion looks vanished or new, and so every patient looks progressive.
    if not alignment.holds and not all(lesion.corrected_by_user for lesion in lesions):
        reason = "The scans do not align. If they are of one patient, give every match with --matches."
        return Percist(response=None, reason=reason, checks=checks)
    to_sul = [_sul_per_unit(run.scan) or 0.0 for run in runs]
    if not all(to_sul):
        reason = (
            f"PERCIST needs SUL, which the {TITLES[to_sul.index(0)]} run cannot give. "
            "Run it again in SUV, with the patient's weight, height and sex."
        )
        return Percist(response=None, reason=reason, checks=checks)
    if organ is None:
        reason = "PERCIST needs a reference. Point to it with --liver or --aorta."
        return Percist(response=None, reason=reason, checks=checks, lacks_reference=True)
    before, after = (
        measure_reference(run, organ, centre_mm, factor, title)
        for run, centre_mm, factor, title in zip(runs, centres_mm, to_sul, TITLES, strict=True)
    )
    peaks = [_in_sul(lesion.changes["peak"], to_sul) for lesion in lesions]
    # The baseline's target is a listed lesion. At follow-up, what is left of a vanished one counts too.
    listed = [
        peak.baseline or 0 for peak, lesion in zip(peaks, lesions, strict=True) if lesion.baseline_labels
    ]
    target = Change(
        max(listed, default=None),
        max((peak.followup for peak in peaks if peak.followup is not None), default=None),
    )
    measurable_sul = _MEASURABLE_MEANS[organ] * before.mean + 2 * before.sd
    unseen = sum(lesion.is_outside for lesion in lesions)
    unlisted = sum(lesion.status.startswith("not outlined") for lesion in lesions)
    checks += (
        *_reference_checks(organ, before, after),
        Check("Every lesion inside both scans", not unseen, f"{unseen} outside one" if unseen else ""),
        Check("Same uptake outlined in both", not unlisted, f"{unlisted} in one only" if unlisted else ""),
    )
    percist = Percist(
        response=None,
        reason="",
        checks=checks,
        organ=organ,
        references=(before, after),
        measurable_sul=measurable_sul,
        target=target,
    )
    if (target.baseline or 0) < measurable_sul:
        return replace(
            percist, reason=f"No baseline lesion reaches the measurable SULpeak of {measurable_sul:.2f}."
        )
    if any(peak.baseline == target.baseline and peak.followup is None for peak in peaks):
        return replace(percist, reason="The hottest baseline lesion lies outside the follow-up scan.")
    response, reason = _classify(lesions, peaks, target, after, to_sul)
    return replace(percist, response=response, reason=reason)


def _reference_checks(organ: ReferenceOrgan, before: Reference, after: Reference) -> tuple[Check, Check]:
    least, most = _PLAUSIBLE_SUL[organ]
    steady = abs(after.mean - before.mean) <= min(
        _REFERENCE_SHARE * max(before.mean, after.mean), _REFERENCE_SUL
    )
    means = f"{before.mean:.2f} and {after.mean:.2f}"
    usual = all(least <= each.mean <= most for each in (before, after))
    return (
        Check(f"{organ.capitalize()} within 20% and 0.3 SUL", steady, means),
        Check(f"Reference is like normal {organ}", usual, f"SUL {means}; normal is {least:g} to {most:g}"),
    )


def _in_sul(change: Change, to_sul: Sequence[float]) -> Change:
    sides = zip((change.baseline, change.followup), to_sul, strict=True)
    before, after = (None if value is None else value * factor for value, factor in sides)
    return Change(before, after)


def _has_risen(peak: Change) -> bool:
    if peak.baseline is None or peak.followup is None:
        return False
    return peak.followup - peak.baseline > max(_CHANGE_SHARE * peak.baseline, _CHANGE_SUL)


def _has_resolved(lesion: LesionChange, noise: float) -> bool:
    """No part of its place can be told from the tissue around it."""
    left, around = lesion.changes["peak"].followup or 0, lesion.followup_background or 0
    return lesion.status == "vanished" and left <= max(_LIKE_BACKGROUND * around, around + 2 * noise)


def _classify(
    lesions: Sequence[LesionChange],
    peaks: Sequence[Change],
    target: Change,
    reference: Reference,
    to_sul: Sequence[float],
) -> tuple[Response, str]:
    assert target.baseline is not None and target.followup is not None
    fall = target.baseline - target.followup
    moved = (
        f"SULpeak {'fell' if fall > 0 else 'rose'} by {abs(fall) / target.baseline:.0%} ({abs(fall):.2f} SUL)"
    )
    tlgs = [
        _in_sul(lesion.changes["tlg"], to_sul)
        for lesion in lesions
        if lesion.status in ("matched", "vanished")
    ]
    tlg = Change(sum(each.baseline or 0 for each in tlgs), sum(each.followup or 0 for each in tlgs))
    tlg_has_risen = (tlg.percent or 0) > 100 * _TLG_RISE_SHARE

    if new := sum(lesion.status == "new" for lesion in lesions):
        return "PMD", f"There {'is a new lesion' if new == 1 else f'are {new} new lesions'}. {moved}."
    if _has_risen(target):
        return "PMD", f"{moved}."
    if tlg_has_risen and fall <= 0:
        return "PMD", f"TLG rose by {tlg.percent:.0f}%, with no fall in SULpeak."
    if all(_has_resolved(lesion, reference.sd / to_sul[1]) for lesion in lesions):
        return "CMR", "Every lesion has faded into its background."
    if fall < max(_CHANGE_SHARE * target.baseline, _CHANGE_SUL):
        return "SMD", f"{moved}, short of the 30% and 0.8 SUL that would count as a change."
    if any(map(_has_risen, peaks)) or tlg_has_risen:
        return "SMD", f"{moved}, but {'TLG' if tlg_has_risen else 'another lesion'} progressed."
    return "PMR", f"{moved}, with no progression elsewhere."
