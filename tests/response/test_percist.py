"""The rules of PERCIST at their edges, and the figures that are given for them."""

import csv
import json
from dataclasses import replace

import pytest
from compare_scene import FACTS, HOT, LIVER_MM, first, followup, scanned, upper_part, with_facts

import petjoint

IN_LIVER = (60, 10, -45), 14
CLEAR_LIVER_MM = (15, -15, -55)


def with_suls(*peaks):
    rows = zip(first().table, peaks, strict=True)
    return replace(first(), table=tuple(replace(row, peak=peak / FACTS["sul_per_suv"]) for row, peak in rows))


def percist_of(before, after, liver_mm=LIVER_MM):
    return petjoint.compare(before, after, liver_mm=liver_mm).percist


def saved_rows(comparison, folder):
    comparison.save(folder)
    return list(csv.DictReader((folder / "changes.csv").read_text(encoding="utf-8").splitlines()))


@pytest.mark.parametrize(
    ("after", "response", "words"),
    [
        ((9.5, 9), "PMD", "lesion 2 rose by 200% (6.00 SUL)"),
        ((5, 4), "PMD", "lesion 2 rose by 33%"),
        ((7.04, 3), "SMD", "fell by 29.6%"),
        ((7, 3), "PMR", "fell by 30% "),
        ((13.004, 3), "PMD", "rose by 30.04%"),
    ],
)
def test_every_lesion_counts_and_no_figure_is_rounded_onto_a_threshold(after, response, words):
    percist = percist_of(with_suls(10, 3), with_suls(*after))
    assert (percist.response, words in percist.reason) == (response, True), percist.reason


@pytest.mark.parametrize(("left", "response"), [((), "CMR"), (((*IN_LIVER, 2.62),), "PMR")])
def test_a_residue_above_the_liver_is_no_complete_response(left, response):
    percist = percist_of(scanned(((*IN_LIVER, 12.0),), moved=False), scanned(left), CLEAR_LIVER_MM)
    assert percist.response == response, percist.reason
    assert ("is left of lesion 1" in percist.reason) == bool(left)


def test_the_table_has_the_figures_that_decide_the_class(tmp_path):
    lighter = with_facts(with_suls(6.7, 3), sul_per_suv=0.795)
    comparison = petjoint.compare(with_suls(10, 3), lighter, liver_mm=LIVER_MM)
    target, other = saved_rows(comparison, tmp_path)
    assert comparison.percist.response == "SMD"
    assert (target["target"], other["target"]) == ("both", "")
    names = "peak_change_percent", "sul_peak_change_percent", "sul_peak_baseline", "sul_peak_followup"
    assert [float(target[name]) for name in names] == pytest.approx([-33, -28.98, 10, 7.102])
    page = (tmp_path / "compare.html").read_text(encoding="utf-8")
    assert page.count("−29%") == 2


@pytest.mark.parametrize("has_shrunk", [True, False])
def test_a_match_of_very_different_volumes_has_a_caution(has_shrunk, tmp_path):
    large = scanned(((HOT[0], 26, 10.0),), moved=False)
    spot = scanned(((HOT[0], 8, 10.0),), moved=False)
    comparison = petjoint.compare(
        large, spot if has_shrunk else replace(spot, scan=large.scan), liver_mm=LIVER_MM
    )
    (row,) = saved_rows(comparison, tmp_path)
    assert row["status"] == ("matched" if has_shrunk else "partly outlined at follow-up")
    assert "-fold" in row["caution"] and row["caution"] in (tmp_path / "compare.html").read_text("utf-8")
    assert "Matched lesions of like size" in [
        each.name for each in comparison.percist.checks if not each.passed
    ]
    assert not petjoint.compare(large, spot, matches=[(1, 1)]).lesions[0].caution


def test_hot_uptake_that_only_the_follow_up_outlines_is_no_progression():
    assert percist_of(replace(first(), table=first().table[1:]), followup("same")).response == "SMD"


def test_a_body_gets_its_class_with_no_click(shared_data):
    result = petjoint.run(shared_data / "bodies" / "real-lung" / "pet.nii.gz", 7.5, stored_units="suv")
    result = with_facts(result)
    comparison = petjoint.compare(result, result)
    assert comparison.percist.response == "SMD"
    assert comparison.percist.references[0].mean == pytest.approx(0.75 * result.liver.mean)
    assert {row.site for row in comparison.table} == {row.site for row in result.table}


def test_a_hot_lesion_that_the_baseline_did_not_reach_is_no_progression():
    percist = petjoint.compare(
        upper_part(followup("same")), followup("same"), aorta_mm=(20, 90, -660)
    ).percist
    assert (percist.response, "outside the baseline" in percist.reason) == (None, True), percist.reason


@pytest.mark.parametrize(("fact", "values"), [("tracer", ("FDG", "PSMA")), ("lean_mass", ("janma", "james"))])
def test_uptakes_that_mean_different_things_get_no_class(fact, values):
    percist = percist_of(*(with_facts(first(), **{fact: value}) for value in values))
    assert (percist.response, " and ".join(values) in percist.reason) == (None, True)


def test_spellings_of_one_tracer_are_no_obstacle():
    names = "18F-FDG", "Fluorodeoxyglucose", "^18^Fluorine"
    comparison = petjoint.compare(*(with_facts(first(), tracer=name) for name in names), liver_mm=LIVER_MM)
    assert [each.percist.response for each in comparison.followups] == ["SMD", "SMD"]


def test_peaks_of_different_spheres_are_not_compared():
    with pytest.raises(petjoint.PetjointError, match="same --peak-ml"):
        petjoint.compare(first(), with_facts(first(), peak_ml=0.01))


def test_the_liver_of_each_run_is_the_reference_unless_one_is_given(command, tmp_path):
    def store(name, liver_mm):
        path = tmp_path / name / "run.json"
        liver = liver_mm and {"centre_mm": liver_mm, "mean": 2.3, "sd": 0.2}
        path.write_text(json.dumps(json.loads(path.read_text()) | {"liver": liver}))

    def compared(*options):
        status, _, messages = command(
            "compare", tmp_path / "a", tmp_path / "b", "-o", tmp_path / "out", *options
        )
        assert status == 0, messages
        percist = json.loads((tmp_path / "out" / "comparison.json").read_text())["percist"]
        return percist, [each["centre_mm"] for each in percist["references"] or ()]

    first().save(tmp_path / "a")
    followup("faded").save(tmp_path / "b")
    store("a", LIVER_MM)
    store("b", (70, 140, -728))
    percist, centres_mm = compared()
    assert (percist["response"], centres_mm) == ("PMR", [list(LIVER_MM), [70, 140, -728]])
    assert [each["mean"] for each in percist["references"]] == pytest.approx([2.3 * 0.75] * 2, rel=0.04)
    given_mm = compared("--liver", "15,-15,-55")[1]
    assert given_mm[0] == list(CLEAR_LIVER_MM) and given_mm[1] != centres_mm[1]

    store("a", None)
    assert compared()[1][0] == pytest.approx((52, -3, -50), abs=4)
    store("a", HOT[0])
    percist, _ = compared()
    assert (percist["response"], "touches lesion 1" in percist["reason"]) == (None, True)
