"""More than two runs."""

import json
import shutil
from dataclasses import replace

import pandas
import pytest
from compare_scene import HOT, LIVER_MM, first, followup, scanned

import petjoint
from petjoint import PetjointError


def states(comparison):
    return [[each.state for each in track.sightings] for track in comparison.tracks]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    home = tmp_path_factory.mktemp("course")
    for week, result in enumerate((first(), followup("faded"), followup("gone"), followup("spread"))):
        result.save(home / f"week{week}")
    return sorted(home.iterdir())


def test_lesions_are_followed_through_a_remission_and_a_relapse(folders, command, tmp_path):
    status, printed, _ = command("compare", *folders, "-o", tmp_path, "--liver", "45,0,-50")
    assert status == 0 and "week2: lesions 2 vanished." in printed
    course, totals = (pandas.read_csv(tmp_path / f"{name}.csv") for name in ("course", "totals"))
    assert course.pivot(index="lesion", columns="time", values="status").to_numpy().tolist() == [
        ["outlined", "outlined", "absent", "outlined"],
        ["outlined", "outlined", "absent", "absent"],
        ["absent", "absent", "absent", "outlined"],
    ]
    hot = course[course.lesion == 1]
    assert hot.volume_ml.tolist() == pytest.approx([9.2, 5.6, 0, 9.2], rel=0.15)
    assert hot.mean_corrected.dropna().tolist() == pytest.approx([10, 5, 5], rel=0.1)
    assert ((hot.volume_ml_low < hot.volume_ml) & (hot.volume_ml < hot.volume_ml_high)).sum() == 3
    assert totals.run.tolist() == ["week0", "week1", "week2", "week3"]
    assert totals.percist.tolist()[1:] == ["PMR", "CMR", "PMD"]
    assert totals.total_corrected.tolist() == pytest.approx(
        course.groupby("time").total_corrected.sum().tolist(), rel=1e-4
    )
    assert pandas.read_csv(tmp_path / "changes.csv").groupby("time").lesion.apply(list).tolist() == [
        [1, 2],
        [1, 2],
        [1, 2, 3],
    ]
    assert len(json.loads((tmp_path / "comparison.json").read_text())["followups"]) == 3

    matches = tmp_path / "matches.csv"
    assert matches.read_text().split() == ["baseline,followup,followup2,followup3", "1,1,,1", "2,2,,", ",,,2"]
    matches.write_text("baseline,followup,followup2,followup3\n2,2,,2\n")
    corrected = petjoint.compare(*folders, matches=matches)
    assert states(corrected) == [["outlined", "outlined", "absent", "outlined"]] * 2
    with pytest.raises(PetjointError, match="more than 3 runs"):
        petjoint.compare(*folders[:3], matches=matches)


def test_runs_in_the_order_of_a_pattern_are_noticed(folders, tmp_path):
    copies = [shutil.copytree(folders[2], tmp_path / name) for name in ("week10", "week5")]
    assert "puts 10 before 5" in petjoint.compare(*copies).notes[0]
    assert not any("order" in note for note in petjoint.compare(*copies[::-1]).notes)


@pytest.mark.parametrize(
    ("names", "ids"),
    [
        (("Roe_Jane_20250314", "Roe_Jane_20250620"), ["baseline", "follow-up"]),
        (("Roe_Jane_week10", "Roe_Jane_week5"), ["week10", "week5"]),
        (("Roe_pre/result", "Roe_post/result"), ["pre", "post"]),
        (("Roe_scan_2025-03-14", "Roe_day_06.20.2025", "Roe_t2"), ["baseline", "follow-up 1", "follow-up 2"]),
    ],
)
def test_a_comparison_keeps_only_the_time_in_a_folders_name(folders, tmp_path, names, ids):
    comparison = petjoint.compare(*(shutil.copytree(folders[0], tmp_path / name) for name in names))
    comparison.save(tmp_path / "out")
    assert [run.id for run in comparison.runs] == ids
    assert not [path.name for path in (tmp_path / "out").iterdir() if b"Roe_" in path.read_bytes()]


def test_a_lesion_that_one_run_missed_stays_one_lesion():
    missed = replace(followup("same"), table=followup("same").table[:1])
    comparison = petjoint.compare(first(), missed, followup("hotter"))
    assert states(comparison) == [["outlined"] * 3, ["outlined", "not outlined", "outlined"]]
    assert [row.volume_ml is None for row in comparison.course if row.lesion == 2] == [False, True, False]


def test_a_later_merging_does_not_hide_that_a_lesion_was_new():
    parts = ((-70, 20, -76), 8, 6.0), ((-70, 20, -44), 8, 6.0)
    runs = scanned(parts[:1], moved=False), scanned(parts), scanned(((HOT[0], 26, 10.0),), moved=False)
    comparison = petjoint.compare(*runs, liver_mm=LIVER_MM)
    assert [len(each.labels) for track in comparison.tracks for each in track.sightings] == [1, 2, 1]
    assert sorted(lesion.status for lesion in comparison.followups[0].lesions) == ["matched", "new"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"matches": [(1, 1)]}, r"a label for each run, such as \[\(3, 3, 5\)"),
        ({"followup_reference_mm": LIVER_MM}, "each of the 2 follow-ups"),
    ],
)
def test_input_for_two_runs_is_refused_for_three(options, cause):
    with pytest.raises(PetjointError, match=cause):
        petjoint.compare(first(), first(), first(), **options)
