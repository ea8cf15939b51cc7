import csv
import json
import shutil
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from playwright.sync_api import sync_playwright
from review_scene import make_scan

import petjoint
from petjoint import PetjointError
from petjoint.phantoms.simulation import acquire
from petjoint.phantoms.solids import Ellipsoid
from petjoint.phantoms.subject import Grid, Part, Subject
from petjoint.response.alignment import align

LIVER_MM = (45, 0, -50)
ORGANS = [
    Part(Ellipsoid((0, 0, 0), (125, 85, 400), squareness=6), 1.0, "trunk"),
    Part(Ellipsoid((55, 0, 70), (45, 55, 70)), 0.35, "lung"),
    Part(Ellipsoid((-60, 0, 70), (40, 50, 70)), 0.35, "lung"),
    Part(Ellipsoid(LIVER_MM, (65, 60, 50)), 2.3, "liver"),
]
FACTS = {"scanner": "A", "reconstruction": "OSEM", "sul_per_suv": 0.75, "uptake_time_s": 3600.0}
FACTS |= {"sex": "F", "height_cm": 165}
# Each lesion is its centre, radius and uptake.
HOT, WARM = ((-70, 20, -60), 13, 10.0), ((-45, -45, -20), 10, 6.0)
FOLLOW_UPS = {
    "gone": ("CMR", ()),
    "faint, but below the liver": ("PMR", ((*HOT[:2], 2.0),)),
    "faded": ("PMR", ((HOT[0], 11, 5.0), (*WARM[:2], 4.0))),
    "same": ("SMD", ((*HOT[:2], 9.0), WARM)),
    "hotter": ("PMD", ((*HOT[:2], 15.0), WARM)),
    "larger": ("PMD", ((HOT[0], 20, 10.3), WARM)),
    "spread": ("PMD", ((*HOT[:2], 5.0), ((-20, 50, -85), 9, 6.0))),
    "mixed": ("SMD", ((HOT[0], 13, 4.0), (WARM[0], 10, 8.5))),
}


@cache
def scanned(lesions, moved=True):
    subject = Subject(
        ORGANS, [Part(Ellipsoid(at, size), uptake) for at, size, uptake in lesions], "SUVbw", FACTS
    )
    if not moved:
        return petjoint.run(acquire(subject, Grid((72, 56, 64), 4), fwhm_mm=7).scan, 7)
    grid = Grid((80, 60, 70), (4.2, 4.2, 3.6))
    scan = acquire(subject, grid, fwhm_mm=7, seed=1, shift_mm=(18, -12, 21), rotation_deg=(2, -3, 6)).scan
    # Another day has another table position, and here another axis order.
    affine = from_matvec(np.eye(3), (0, 150, -700)) @ scan.affine[:, [1, 0, 2, 3]]
    return petjoint.run(replace(scan, data=scan.data.swapaxes(0, 1), affine=affine), 7)


@pytest.fixture(scope="module")
def baseline():
    return scanned((HOT, WARM), moved=False)


def followup(name):
    return scanned(FOLLOW_UPS[name][1])


def statuses(comparison):
    return [lesion.status for lesion in comparison.lesions]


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

    (tmp_path / "matches.csv").write_text("baseline,followup\n1,1\n2,2\n,3\n")
    printed = command(*start, "--followup-reference", "-35,15,255", "--matches", tmp_path / "matches.csv")[1]
    assert "PMD (provisional)" in printed
    assert '"Scans aligned" failed' in printed


def test_a_lesion_outside_the_follow_up_has_not_vanished(baseline):
    scan = followup("gone").scan
    short = replace(scan, data=scan.data[:, :, 31:], affine=scan.affine @ from_matvec(np.eye(3), (0, 0, 31)))
    comparison = petjoint.compare(baseline, petjoint.run(short, 7), aorta_mm=(0, -50, 20))
    assert statuses(comparison)[:2] == ["outside the follow-up scan", "vanished"]
    assert comparison.percist.response is None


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

    (copy / "run.json").write_text('{"format_version": 99}')
    with pytest.raises(PetjointError, match="Upgrade"):
        petjoint.compare(folders[0], copy)


def test_a_click_on_the_page_gives_the_reference(baseline, program, tmp_path):
    petjoint.compare(baseline, followup("same")).save(tmp_path)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page(offline=True)
        page.goto((tmp_path / "compare.html").as_uri())
        size = page.locator("#slice").bounding_box()
        # The picture spans 288 by 256 mm, with the patient's right on the left.
        page.click(
            "#slice", position={"x": size["width"] * (0.5 - 45 / 288), "y": size["height"] * (0.5 + 50 / 256)}
        )
        option, position = page.inner_text("#option").split()
    assert option == "--liver"
    assert [float(value) for value in position.split(",")] == pytest.approx(LIVER_MM, abs=3)
