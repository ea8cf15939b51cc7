"""From aligned runs to every change, track and response class."""

from collections.abc import Sequence
from functools import partial

from petjoint.model.comparison import Course, Findings, Match, Track
from petjoint.model.units import NORMALISED, Unit
from petjoint.model.wording import applicable
from petjoint.response.changes import TOTALS, change_in, lesion_change, sums_of
from petjoint.response.checks import correlation_of, stated, tracers_differ
from petjoint.response.matching import Group, match_lesions
from petjoint.response.percist import assess
from petjoint.response.reference import ReferenceChoice
from petjoint.response.timeline import Timeline
from petjoint.response.tracking import follow, follow_all


def course_of(timeline: Timeline, matches: Sequence[Match], reference: ReferenceChoice) -> Course:
    groups = list(match_lesions(timeline, matches))
    tracks = follow_all(timeline, groups[-1])
    followups = []
    for time, (alignment, so_far) in enumerate(zip(timeline.alignments, groups, strict=True), 1):
        runs = timeline.runs[0], timeline.runs[time]
        pairs = tracks if len(groups) == 1 else _against_baseline(timeline, so_far, tracks, time)
        lesions, sums = tuple(map(lesion_change, pairs)), sums_of(runs, pairs)
        references = partial(reference.references, timeline, tracks, time)
        followups.append(
            Findings(
                baseline=runs[0],
                followup=runs[1],
                alignment=alignment,
                lesions=lesions,
                totals={name: change_in(name, *sums) for name in TOTALS},
                percist=assess(runs, lesions, alignment, reference.organ, references),
            )
        )
    return Course(
        **vars(followups[-1]),
        followups=tuple(followups),
        tracks=tracks,
        sums=sums_of(timeline.runs, tracks),
        given_matches=tuple(matches),
        warnings=_warnings(timeline, tracks),
    )


def _against_baseline(
    timeline: Timeline, groups: Sequence[Group], tracks: Sequence[Track], time: int
) -> list[Track]:
    """The lesions of the baseline and one follow-up, each with the number of the track that it ends in."""
    numbers = {
        (at, label): track.number
        for track in tracks
        for at in (0, time)
        for label in track.sightings[at].labels
    }
    pairs = []
    for group in groups:
        if members := [(at, label) for at in (0, time) for label in group.labels[at]]:
            pairs.append(follow(timeline, group, (0, time), numbers[members[0]]))
    return sorted(pairs, key=lambda track: track.number)


def _warnings(timeline: Timeline, tracks: Sequence[Track]) -> tuple[str, ...]:
    runs, unit = timeline.runs, timeline.runs[0].scan.unit
    unreviewed = [timeline.title(time) for time, run in enumerate(runs) if not run.reviewed]
    subject = f"The {' and '.join(unreviewed)} {'run is' if len(unreviewed) == 1 else 'runs are'}"
    if len(unreviewed) == len(runs):
        subject = "Both runs are" if len(runs) == 2 else "All runs are"
    unaligned = ", ".join(
        f"{timeline.title(time)}: {correlation_of(alignment)}"
        for time, alignment in enumerate(timeline.alignments, 1)
        if not alignment.holds
    )
    doubtful = [track for track in tracks if track.caution and not unaligned]
    tracers, standards = stated(runs, "tracer"), set(stated(runs, "earl_standard"))
    warnings = {
        f"{subject} unreviewed, so any normal uptake that was taken for a lesion is in the totals and the "
        "response class. Review each run, and compare again.": unreviewed,
        f"The scans align poorly ({unaligned}), so no lesion is called new or gone. Check each match, and "
        "give them with --matches.": unaligned,
        **{f"Lesion {track.number}: {track.caution}": True for track in doubtful[:5]},
        f"The scans are of different tracers ({', '.join(filter(None, tracers))}), so their changes are no "
        "response.": tracers_differ(runs),
        "The runs are not harmonised alike, which can change every uncorrected value. Unless a scanner "
        "meets the standard as it is, run them with the same --harmonise.": len(standards) > 1,
        f"The scans are in {unit} and give no SUV, so changes in uptake include any change in dose or "
        "timing.": unit not in (*NORMALISED, Unit.UNKNOWN),
        "The scans state no unit, so changes in uptake may include a change in dose or timing. If they are "
        "in SUV, run them again with --stored-units suv.": unit == Unit.UNKNOWN,
    }
    return applicable(warnings)
