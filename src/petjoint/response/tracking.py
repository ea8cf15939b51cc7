"""What each scan shows of a lesion, whether or not its run outlined it."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import pairwise

from petjoint.measures.background import local_background
from petjoint.measures.uptake import uptake_in
from petjoint.model.comparison import Sighting, TimePoint, TimePointLesion, Track
from petjoint.response.changes import pooled
from petjoint.response.matching import Group
from petjoint.response.timeline import Timeline

# A lesion is in a scan that does not outline it, if its place there has this share of its excess uptake.
_STILL_THERE_SHARE = 0.5
DOUBTFUL_VOLUME_RATIO = 10


def follow_all(timeline: Timeline, groups: Sequence[Group]) -> tuple[Track, ...]:
    """Through every run, from the highest peak down. With two runs, new lesions come first."""

    def rank(track: Track) -> tuple[bool, float]:
        is_new = len(timeline.runs) == 2 and track.sightings[0].state == "absent"
        return not is_new, -max(each.measures.get("peak", 0) for each in track.sightings)

    tracks = sorted((follow(timeline, group, range(len(timeline.runs))) for group in groups), key=rank)
    return tuple(replace(track, number=number) for number, track in enumerate(tracks, 1))


def follow(timeline: Timeline, group: Group, times: Sequence[int], number: int = 0) -> Track:
    runs = timeline.runs
    members = {time: _lesions(runs[time], group.labels[time]) for time in times if group.labels[time]}
    seen = {
        time: Sighting("outlined", group.labels[time], lesions[0].centre_mm, pooled(lesions))
        for time, lesions in members.items()
    }
    for earlier, later in [] if group.by_user else pairwise(members):
        small, large = sorted((earlier, later), key=lambda time: seen[time].measures["volume_ml"])
        ratio = seen[large].measures["volume_ml"] / seen[small].measures["volume_ml"]
        if not timeline.is_aligned(earlier, later):
            seen[later] = replace(seen[later], caution="The scans do not align: check the match.")
        elif ratio > DOUBTFUL_VOLUME_RATIO:
            seen[later] = replace(
                seen[later], caution=f"The volumes differ {ratio:.0f}-fold: check the match."
            )
            if _place(timeline, seen[large], large, small, False).state == "not outlined":
                seen[small] = replace(seen[small], state="partly outlined")
    for time in set(times).difference(members):
        nearest = min(members, key=lambda other: abs(other - time))
        seen[time] = _place(timeline, seen[nearest], nearest, time, group.by_user)
    names = dict.fromkeys(lesion.name for lesions in members.values() for lesion in lesions if lesion.name)
    return Track(
        number=number,
        name=" / ".join(names),
        site=next(iter(members.values()))[0].site,
        sightings=tuple(_with_sul(seen[time], runs[time]) for time in times),
        corrected_by_user=group.by_user,
    )


def _lesions(run: TimePoint, labels: Sequence[int]) -> list[TimePointLesion]:
    return [lesion for lesion in run.lesions if lesion.label in labels]


def _place(timeline: Timeline, outlined: Sighting, time: int, other: int, by_user: bool) -> Sighting:
    """What another scan has where this lesion is outlined."""
    centre_mm = timeline.moved(outlined.centre_mm, time, other)
    if not (by_user or timeline.is_aligned(time, other)):
        return Sighting("unmatched", (), centre_mm, {})
    if not (site := timeline.site(outlined.labels, time, other)):
        return Sighting("outside the scan", (), centre_mm, {})
    scan, own_site = timeline.runs[other].scan, timeline.site(outlined.labels, time, time)
    uptake, background = uptake_in(scan, site), local_background(scan, site)
    excess = outlined.measures["mean"] - (
        local_background(timeline.runs[time].scan, own_site) if own_site else 0
    )
    is_there = not by_user and uptake.mean - background > _STILL_THERE_SHARE * excess
    return Sighting("not outlined" if is_there else "absent", (), centre_mm, asdict(uptake), background)


def _with_sul(sighting: Sighting, run: TimePoint) -> Sighting:
    """PERCIST's figures, which change by more or less than those in SUV if the weight does."""
    measures, factor = sighting.measures, run.sul_per_unit
    in_sul = {
        f"sul_{name}": factor * measures[name] for name in ("peak", "tlg") if factor and name in measures
    }
    return replace(sighting, measures={**measures, **in_sul})
