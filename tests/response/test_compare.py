import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pandas
import pytest
from compare_scene import FACTS, FOLLOW_UPS, HOT, LIVER_MM, first, followup, scanned, statuses, upper_part
from nibabel.affines import apply_affine
from review_scene import make_scan

import petjoint
from petjoint import PetjointError
from petjoint.response.alignment import align


@pytest.fixture(scope="module")
def baseline():
    return first()


@pytest.fixture(scope="module")
def folders(baseline, tmp_path_factory):
    home = tmp_path_factory.mktemp("runs")
    replace(baseline, table=(replace(baseline.table[0], name="=<b>node"), *baseline.table[1:])).save(
        home / "a"
    )
    followup("spread").save(home / "b")
    return home / "a", home / "b"


@pytest.mark.parametrize("name", FOLLOW_UPS)
def test_the_response_class_with_the_patient_shifted(baseline, name):
    percist = petjoint.compare(baseline, followup(name), liver_mm=LIVER_MM).percist
    assert percist.response == FOLLOW_UPS[name][0], percist.reason
    assert [each.mean for each in percist.references] == pytest.approx([2.3 * 0.75] * 2, rel=0.04)
    assert [check.name for check in percist.checks if not check.passed] == ["Both runs reviewed"]


def test_only_real_changes_exceed_their_interval(baseline):
    grown, same = petjoint.compare(baseline, followup("larger")).lesions
    assert grown.changes["volume_ml"].percent == pytest.approx(100 * ((20 / 13) ** 3 - 1), rel=0.2)
    assert grown.changes["volume_ml"].exceeds_interval
    assert grown.changes["mean_corrected"].exceeds_interval is False
    assert [same.changes[name].exceeds_interval for name in ("volume_ml", "total_corrected")] == [
        False,
        False,
    ]


def test_alignment_finds_a_short_scan_in_a_whole_body():
    options = {"voxel_mm": 7, "fwhm_mm": 9}
    body = petjoint.simulate("whole-body", **options).scan
    part = petjoint.simulate("whole-body", seed=4, shift_mm=(25, -10, 0), rotation_deg=8, **options).scan
    part = replace(part, data=part.data[:, :, 60:100])
    matrix = align(body, part).matrix
    assert apply_affine(matrix, (0, 0, 0)) == pytest.approx((25, -10, -60 * 7), abs=3)
    assert np.degrees(np.arctan2(matrix[1, 0], matrix[0, 0])) == pytest.approx(8, abs=1)


def test_a_lesion_that_splits_is_not_a_new_one():
    parts = ((-70, 20, -76), 8, 6.0), ((-70, 20, -44), 8, 6.0)
    before, after = scanned((((-70, 20, -60), 26, 10.0),), moved=False), scanned(parts)
    (lesion,) = petjoint.compare(before, after).lesions
    assert (lesion.baseline_labels, lesion.followup_labels) == ((1,), (1, 2))
    assert lesion.changes["volume_ml"].followup == pytest.approx(sum(row.volume_ml for row in after.table))
    assert petjoint.compare(after, before).lesions[0].baseline_labels == (1, 2)


def test_a_lesion_that_one_run_did_not_outline_is_neither_new_nor_gone(baseline):
    unlisted = petjoint.compare(
        replace(baseline, table=baseline.table[:1]), followup("same"), liver_mm=LIVER_MM
    )
    assert (statuses(unlisted), unlisted.percist.response) == (["matched", "not outlined at baseline"], "SMD")
    assert unlisted.percist.checks[-1].passed is False
    unlisted = petjoint.compare(baseline, replace(followup("same"), table=()), liver_mm=LIVER_MM)
    assert (statuses(unlisted), unlisted.percist.response) == (["not outlined at follow-up"] * 2, "SMD")


def test_a_remnant_without_an_outline_is_no_complete_response():
    before = scanned((((-70, 20, -60), 26, 10.0),), moved=False)
    after = scanned((((-70, 20, -76), 8, 6.0), ((-70, 20, -44), 8, 6.0)))
    comparison = petjoint.compare(before, replace(after, table=()), liver_mm=LIVER_MM)
    assert (statuses(comparison), comparison.percist.response) == (["vanished"], "PMR")


def test_scans_that_do_not_align_get_a_class_only_from_given_matches(folders, command, tmp_path):
    petjoint.run(replace(make_scan(), acquisition=FACTS), 7).save(tmp_path / "other")
    start = "compare", folders[0], tmp_path / "other", "-o", tmp_path / "out", "--aorta", "45,0,-50"

    status, printed, notes = command(*start)
    assert (status, "align poorly" in notes) == (0, True)
    assert "No response class. The scans do not align." in printed
    assert "unmatched" in printed and "new" not in printed and "vanished" not in printed

    (tmp_path / "matches.csv").write_text("baseline,followup\n1,1\n2,2\n,3\n")
    printed = command(*start, "--followup-reference", "-35,15,255", "--matches", tmp_path / "matches.csv")[1]
    assert "PMD (provisional)" in printed
    assert '"Scans aligned" failed' in printed


def test_a_lesion_outside_the_follow_up_has_not_vanished(baseline):
    comparison = petjoint.compare(baseline, upper_part(followup("gone")), aorta_mm=(0, -50, 20))
    assert statuses(comparison)[:2] == ["outside the follow-up scan", "vanished"]
    assert comparison.percist.response is None
    assert comparison.totals["volume_ml"].baseline == baseline.table[1].volume_ml


def test_scans_that_are_not_comparable_fail_their_checks(baseline):
    later = followup("same")
    facts = FACTS | {"uptake_time_s": 4600, "scanner": "B", "reconstruction": None, "sul_per_suv": 0.95}
    facts["height_cm"] = 181
    later = replace(later, scan=replace(later.scan, acquisition=facts), reviewed=True)
    percist = petjoint.compare(replace(baseline, reviewed=True), later, liver_mm=LIVER_MM).percist
    assert percist.provisional
    assert {check.name: check.passed for check in percist.checks if not check.passed} == {
        "Same sex and height": False,
        "Uptake times within 15 min": False,
        "Same scanner": False,
        "Same reconstruction": None,
        "Liver within 20% and 0.3 SUL": False,
    }


def test_no_class_without_a_measurable_lesion_or_without_sul(baseline):
    percist = petjoint.compare(followup("gone"), baseline, liver_mm=(63, 140, -728)).percist
    assert (percist.response, "measurable" in percist.reason) == (None, True)
    bare = replace(baseline, scan=replace(baseline.scan, acquisition={}))
    percist = petjoint.compare(bare, baseline, liver_mm=LIVER_MM).percist
    assert (percist.response, "needs SUL" in percist.reason) == (None, True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"liver_mm": HOT[0]}, "touches lesion 1"),
        ({"liver_mm": (55, 0, 70)}, "lung or air"),
        ({"aorta_mm": (0, 0, 900)}, "not wholly inside"),
        ({"liver_mm": (1, 2)}, "no position"),
        ({"matches": [(9, 1)]}, "baseline lesion 9"),
    ],
)
def test_mistaken_input_is_refused(baseline, options, cause):
    with pytest.raises(PetjointError, match=cause):
        petjoint.compare(baseline, baseline, **options)


def test_the_command_writes_its_files_and_takes_corrected_matches(folders, command, tmp_path):
    status, printed, notes = command("compare", *folders, "-o", tmp_path, "--liver", "45,0,-50")
    assert (status, "PMD (provisional)" in printed, "Both runs are unreviewed" in notes) == (0, True, True)
    rows = list(csv.DictReader((tmp_path / "changes.csv").read_text().splitlines()))
    assert [(row["status"], row["name"]) for row in rows] == [
        ("new", ""),
        ("matched", "'=<b>node"),
        ("vanished", ""),
    ]
    assert "=&lt;b&gt;node" in (tmp_path / "compare.html").read_text(encoding="utf-8")

    (tmp_path / "matches.csv").write_text("Baseline;Follow-up\n\n2;2\n")
    command("compare", *folders, "-o", tmp_path, "--liver", "45,0,-50", "--matches", tmp_path / "matches.csv")
    record = json.loads((tmp_path / "comparison.json").read_text())
    assert [lesion["status"] for lesion in record["lesions"]] == ["matched", "matched"]
    assert record["percist"]["response"] == "PMR"
    assert "holds corrected matches" in command("compare", *folders, "-o", tmp_path)[2]

    (tmp_path / "matches.csv").write_text("baseline,followup\n# a comment\n#N/A,2\n")
    assert "Line 3" in command("compare", *folders, "-o", tmp_path, "--matches", tmp_path / "matches.csv")[2]


def test_stored_runs_are_checked_and_never_replaced(folders, command, tmp_path):
    copy = shutil.copytree(folders[1], tmp_path / "copy")
    assert "holds a run" in command("compare", folders[0], copy, "-o", copy, "--overwrite")[2]
    assert "has no run.json" in command("compare", folders[0], tmp_path, "-o", tmp_path / "out")[2]

    rows = list(csv.DictReader((copy / "lesions.csv").read_text().splitlines()))
    rows[1]["excluded"] = "TRUE"
    lines = [";".join(cells).replace(".", ",") for cells in (rows[0], *(row.values() for row in rows))]
    (copy / "lesions.csv").write_text("\n".join(lines))
    assert statuses(petjoint.compare(folders[0], copy)) == ["matched", "vanished"]

    (copy / "lesions.csv").write_text("\n".join(lines).replace("TRUE", "WAHR"))
    with pytest.raises(PetjointError, match="'WAHR' as its excluded"):
        petjoint.compare(folders[0], copy)

    (copy / "run.json").write_text('{"format_version": 99}')
    with pytest.raises(PetjointError, match="Upgrade"):
        petjoint.compare(folders[0], copy)


def test_a_comparison_prints_briefly_and_its_tables_are_flat(baseline, tmp_path):
    comparison = petjoint.compare(baseline, followup("spread"), liver_mm=LIVER_MM)
    assert len(repr(comparison).splitlines()) <= 5 and len(repr(comparison)) < 600
    assert "1 new, 1 matched, 1 vanished" in repr(comparison) and "PMD" in comparison._repr_html_()
    comparison.save(tmp_path)
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == [
        "changes.csv",
        "compare.html",
        "comparison.json",
        "matches.csv",
    ]
    saved, frame = pandas.read_csv(tmp_path / "changes.csv"), pandas.DataFrame(comparison.table)
    assert list(frame) == list(saved)
    assert list(frame.peak_change_percent) == pytest.approx(list(saved.peak_change_percent), rel=1e-5)
    assert pandas.DataFrame(comparison.course).groupby("time").volume_ml.sum().tolist() == pytest.approx(
        pandas.DataFrame(comparison.total_course).volume_ml.tolist()
    )


def test_half_the_dose_is_no_response(baseline):
    def in_bq(per_suv):
        scan = replace(baseline.scan, data=baseline.scan.data * per_suv, unit="Bq/mL")
        return petjoint.run(replace(scan, acquisition=FACTS | {"suv_per_bqml": 1 / per_suv}), 7)

    comparison = petjoint.compare(in_bq(4000), in_bq(2000), liver_mm=LIVER_MM)
    assert comparison.percist.response == "SMD"
    assert comparison.lesions[0].changes["peak"].followup == pytest.approx(baseline.table[0].peak, rel=0.01)
    assert comparison.totals["total_corrected"].percent == pytest.approx(0, abs=1)
