"""Which lesion of each run is which of the runs before it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from petjoint.model.comparison import Match, TimePointLesion
from petjoint.model.errors import PetjointError
from petjoint.model.sphere import sphere_radius_mm
from petjoint.response.timeline import Timeline

# Breathing and posture move a lesion by about this many FWHM, which follows the size of the animal.
_SLACK_FWHMS = 2.5
# A lesion with this share of its voxels inside one of the other scan is a part of that one.
_PART_SHARE = 0.3

# A time and a label.
_Member = tuple[int, int]


@dataclass(frozen=True)
class Group:
    """The labels that are one lesion, by time."""

    labels: tuple[tuple[int, ...], ...]
    by_user: bool


def match_lesions(timeline: Timeline, given: Sequence[Match]) -> Iterator[list[Group]]:
    """The groups as they stand after each follow-up, so that no later scan changes an earlier response.

    The user's matches come first. Any other lesion is matched to where each was last outlined.
    """
    fixed = {(time, label) for match in given for time, label in enumerate(match) if label is not None}
    known = {(time, lesion.label) for time, run in enumerate(timeline.runs) for lesion in run.lesions}
    for time, label in fixed - known:
        raise PetjointError(
            f"The matches name {timeline.title(time)} lesion {label}, which that run does not have or "
            "excludes. Use the labels of its lesions.csv."
        )
    groups: dict[_Member, frozenset[_Member]] = {}
    for now, run in enumerate(timeline.runs):
        groups |= {(now, lesion.label): frozenset([(now, lesion.label)]) for lesion in run.lesions}
        last_seen = {member: max(group)[0] for group in set(groups.values()) for member in group - fixed}
        free = [
            [lesion for lesion in each.lesions if last_seen.get((time, lesion.label)) == time]
            for time, each in enumerate(timeline.runs[: now + 1])
        ]
        stated = [[member for member in enumerate(match) if member in groups] for match in given]
        for link in (*stated, *_links(timeline, free)):
            joined = frozenset().union(*(groups[member] for member in link))
            groups.update(dict.fromkeys(joined, joined))
        if now:
            yield [
                Group(
                    tuple(tuple(label for at, label in members if at == time) for time in range(now + 1)),
                    not fixed.isdisjoint(members),
                )
                for members in sorted(map(sorted, set(groups.values())))
            ]


def _links(timeline: Timeline, free: Sequence[Sequence[TimePointLesion]]) -> list[list[_Member]]:
    """The best one-to-one pairs of the last time's lesions with the rest, then the parts of split ones."""
    from scipy.optimize import linear_sum_assignment

    now = len(free) - 1
    times = [time for time in range(now) if free[time]]
    if not times or not free[now]:
        return []
    before, after = [(time, lesion) for time in times for lesion in free[time]], free[now]
    shares = (
        np.vstack([_shares(timeline, free, time, now) for time in times]),
        np.vstack([_shares(timeline, free, now, time).T for time in times]),
    )
    centres_mm = np.array([timeline.moved(lesion.centre_mm, time, now) for time, lesion in before])
    apart_mm = np.linalg.norm(centres_mm[:, None] - [lesion.centre_mm for lesion in after], axis=2)
    smaller_ml = np.minimum.outer(
        [lesion.measures["volume_ml"] for _, lesion in before],
        [lesion.measures["volume_ml"] for lesion in after],
    )
    # Beside a large lesion's centre is inside it, which overlap has shown already.
    reach_mm = sphere_radius_mm(smaller_ml) + _SLACK_FWHMS * max(
        timeline.runs[at].fwhm_mm for at in (*times, now)
    )
    inside = np.maximum(*shares)
    likeness = np.maximum(1 - apart_mm / reach_mm, 0) + np.minimum(*shares) + 0.3 * (inside >= _PART_SHARE)
    pairs = [
        pair for pair in zip(*linear_sum_assignment(likeness, maximize=True), strict=True) if likeness[pair]
    ]
    rows, columns = {row for row, _ in pairs}, {column for _, column in pairs}
    parts = [(row, each.argmax()) for row, each in enumerate(inside) if row not in rows]
    parts += [(each.argmax(), column) for column, each in enumerate(inside.T) if column not in columns]
    pairs += [pair for pair in parts if inside[pair] >= _PART_SHARE]
    return [[(before[row][0], before[row][1].label), (now, after[column].label)] for row, column in pairs]


def _shares(
    timeline: Timeline, lesions: Sequence[Sequence[TimePointLesion]], time: int, other: int
) -> np.ndarray:
    """The share of each lesion of one time that lies in each of another."""
    labels = [lesion.label for lesion in lesions[other]]
    shares = np.zeros((len(lesions[time]), len(labels)))
    for row, lesion in zip(shares, lesions[time], strict=True):
        if site := timeline.site([lesion.label], time, other):
            under = timeline.runs[other].labels[site.box][site.values]
            row[:] = np.bincount(under, minlength=max(labels) + 1)[labels] / under.size
    return shares
