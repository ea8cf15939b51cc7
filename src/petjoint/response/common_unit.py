"""The unit in which runs are compared."""

from collections.abc import Sequence
from dataclasses import replace

from petjoint.measures.peak_sphere import peak_ml_of
from petjoint.model.comparison import TimePoint, time_title
from petjoint.model.errors import PetjointError
from petjoint.model.units import Unit


def in_common_unit(runs: Sequence[TimePoint]) -> Sequence[TimePoint]:
    """Bq/mL follows the dose and the weight, so it becomes SUV if every run holds the factor."""
    first = runs[0]
    for time, run in enumerate(runs):
        title = time_title(time, len(runs))
        if run.scan.unit != first.scan.unit:
            raise PetjointError(
                f"The baseline is in {first.scan.unit} and the {title} run in {run.scan.unit}. "
                "Run them with the same --units."
            )
        if peak_ml_of(run.scan) != peak_ml_of(first.scan):
            raise PetjointError(
                f"The peak's sphere holds {peak_ml_of(first.scan):g} mL at baseline and "
                f"{peak_ml_of(run.scan):g} at {title}. Run them with the same --peak-ml."
            )
    if first.scan.unit == Unit.BQ_PER_ML and all(run.scan.acquisition.get("suv_per_bqml") for run in runs):
        return [_in_suv(run, run.scan.acquisition["suv_per_bqml"]) for run in runs]
    return runs


def _in_suv(run: TimePoint, factor: float) -> TimePoint:
    lesions = tuple(
        replace(
            lesion,
            measures={
                name: value * factor if name.startswith(("mean", "max", "peak", "total")) else value
                for name, value in lesion.measures.items()
            },
        )
        for lesion in run.lesions
    )
    return replace(run, scan=replace(run.scan, data=run.scan.data * factor, unit=Unit.SUV), lesions=lesions)
