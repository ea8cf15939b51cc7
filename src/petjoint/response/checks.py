"""Whether two scans can be compared by PERCIST."""

from collections.abc import Sequence

from petjoint.anatomy.habits import other_tracer
from petjoint.model.comparison import (
    LEAST_CORRELATION,
    Alignment,
    Check,
    LesionChange,
    Reference,
    ReferenceOrgan,
    TimePoint,
)
from petjoint.model.wording import listed
from petjoint.response.rounding import against

TITLES = ("baseline", "follow-up")
_REFERENCE_SHARE, _REFERENCE_SUL, _UPTAKE_TIME_MIN = 0.2, 0.3, 15
_HEIGHT_CM = 5
# Muscle and fat, which a mistaken point most often hits, stay below this SUL.
_PLAUSIBLE_SUL = {"liver": (1.0, 4.0), "aorta": (0.6, 3.0)}


def run_checks(runs: Sequence[TimePoint], alignment: Alignment) -> tuple[Check, ...]:
    unreviewed = " and ".join(title for title, run in zip(TITLES, runs, strict=True) if not run.reviewed)
    checks = [
        Check("Both runs reviewed", not unreviewed, unreviewed and f"{unreviewed} unreviewed"),
        Check("Scans aligned", alignment.holds, correlation_of(alignment)),
        _patient_check(runs),
        _uptake_time_check(runs),
    ]
    for fact in ("scanner", "reconstruction"):
        values = stated(runs, fact)
        same = not differ(values) if all(values) else None
        detail = " and ".join(dict.fromkeys(each or "not stated" for each in values))
        checks.append(Check(f"Same {fact}", same, detail))
    return tuple(checks)


def correlation_of(alignment: Alignment) -> str:
    return f"correlation {against(max(alignment.correlation, 0), LEAST_CORRELATION, 2)}"


def stated(runs: Sequence[TimePoint], fact: str) -> list[str]:
    return [" ".join(str(run.scan.acquisition.get(fact) or "").split()) for run in runs]


def differ(values: Sequence[str]) -> bool:
    return len({value.casefold() for value in values if value}) > 1


def tracers_differ(runs: Sequence[TimePoint]) -> bool:
    """One is FDG and another is not. The names of other tracers are spelt in too many ways to compare."""
    return len({not other_tracer(run.scan) for run in runs if run.scan.acquisition.get("tracer")}) > 1


def _patient_check(runs: Sequence[TimePoint]) -> Check:
    """Results hold no identifiers, so only these can show that two patients were mixed up."""
    sexes, heights_cm = ([run.scan.acquisition.get(fact) for run in runs] for fact in ("sex", "height_cm"))
    agreements = {}
    if all(sexes):
        agreements["sex"] = sexes[0] == sexes[1]
    if heights_cm[0] and heights_cm[1]:
        agreements["height"] = abs(heights_cm[0] - heights_cm[1]) <= _HEIGHT_CM
    detail = ", ".join(f"{fact} {'agrees' if same else 'differs'}" for fact, same in agreements.items())
    return Check("Same sex and height", all(agreements.values()) if agreements else None, detail)


def _uptake_time_check(runs: Sequence[TimePoint]) -> Check:
    name = f"Uptake times within {_UPTAKE_TIME_MIN} min"
    before_s, after_s = (run.scan.acquisition.get("uptake_time_s") for run in runs)
    if before_s is None or after_s is None:
        return Check(name, None, "not stated")
    apart_min = abs(after_s - before_s) / 60
    detail = f"{against(apart_min, _UPTAKE_TIME_MIN)} min apart, from {before_s / 60:.0f} min at baseline"
    return Check(name, apart_min <= _UPTAKE_TIME_MIN, detail)


def reference_checks(organ: ReferenceOrgan, before: Reference, after: Reference) -> tuple[Check, ...]:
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


def lesion_checks(lesions: Sequence[LesionChange]) -> tuple[Check, ...]:
    failing = {
        "Every lesion inside both scans": [each for each in lesions if each.is_outside],
        "Matched lesions of like size": [each for each in lesions if each.caution],
        "Same uptake outlined in both": [each for each in lesions if "outlined" in each.status],
    }
    return tuple(
        Check(name, not found, f"not {numbered(found)}" if found else "") for name, found in failing.items()
    )


def numbered(lesions: Sequence[LesionChange]) -> str:
    return f"lesion{'s' * (len(lesions) > 1)} {listed([str(each.number) for each in lesions], 5)}"
