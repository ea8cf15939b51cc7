"""A comparison in a few lines."""

from collections import Counter

from petjoint.model.comparison import Course


def summary_lines(course: Course, *, with_checks: bool = False) -> list[str]:
    """For two runs, the lesions and the class. For more, a line for each follow-up."""
    lines, is_pair = [], len(course.followups) == 1
    for findings in course.followups:
        counts, percist = Counter(lesion.status for lesion in findings.lesions), findings.percist
        lesions = ", ".join(f"{count} {status}" for status, count in counts.most_common()) or "none"
        volume = findings.totals["volume_ml"]
        sizes = f"Volume: {volume.baseline:.4g} → {volume.followup:.4g} mL."
        verdict = (
            f"PERCIST: {percist.response}{' (provisional)' * percist.provisional}."
            if percist.response
            else ""
        )
        if not is_pair:
            lines.append(f"{findings.followup.id}: lesions {lesions}. {sizes} {verdict}".rstrip())
            continue
        lines += [f"Lesions: {lesions}. {sizes}", f"{verdict or 'No response class.'} {percist.reason}"]
        failed = [check for check in percist.checks if check.passed is False and verdict and with_checks]
        lines += [f'  The check "{check.name}" failed: {check.detail}.' for check in failed]
    return lines
