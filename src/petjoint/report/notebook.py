"""What a notebook shows of a result."""

from petjoint.model.result import Result
from petjoint.model.tables import summary_html
from petjoint.report.cohort_page import thumbnail

_COLUMNS = ("label", "name", "volume_ml", "mean_corrected", "mean", "max", "peak", "tlg", "unit", "flags")


def result_html(result: Result) -> str:
    picture = f'<img src="{thumbnail(result.of_sum or result)}" alt="The corrected scan and its lesions">'
    return picture + summary_html(result.headline, result.table, result.notes, _COLUMNS)
