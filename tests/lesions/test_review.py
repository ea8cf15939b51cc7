import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from review_scene import (
    AFFINE,
    BLADDER,
    CAPSULE,
    CAPSULE_ENDS,
    EMPTY,
    FAINT,
    FWHM_MM,
    NODE,
    POSITIONS_MM,
    ball,
    make_scan,
    read_rows,
    row_at,
    strong_outlines,
)
from scipy import ndimage

import petjoint
from petjoint.io.results.edits import read_edits
from petjoint.lesions.estimates import Estimate, Quantity
from petjoint.model.edits import Edit, Edits, LeftOut
from petjoint.model.given import Given
from petjoint.model.patch import Patch
from petjoint.model.psf import Psf
from petjoint.model.run_options import RunOptions
from petjoint.workflow.review import verdict_on


@pytest.fixture(scope="module")
def scan():
    return make_scan()


@pytest.fixture(scope="module")
def replay(scan):
    def run(*edits, kept_mm=None, **options):
        review = Edits(edits, kept_mm, in_order=True) if edits or kept_mm else None
        steps = petjoint.Steps(outliner=strong_outlines)
        return petjoint.run(scan, options.pop("fwhm_mm", FWHM_MM), edits=review, steps=steps, **options)

    return run


@pytest.fixture(scope="module")
def plain(replay):
    return replay()


def test_excluding_takes_out_one_lesion_and_changes_nothing_else(plain, replay):
    bladder = row_at(plain.table, BLADDER)

    result = replay(Edit("exclude", [BLADDER]))

    assert (plain.reviewed, result.reviewed) == (False, True)
    assert result.table == tuple(row for row in plain.table if row is not bladder)
    assert result.excluded == (replace(bladder, excluded=True, reason="excluded in review"),)
    assert result.totals["volume_ml"] == pytest.approx(plain.totals["volume_ml"] - bladder.volume_ml)
    assert np.array_equal(result.corrected.data, plain.corrected.data)
    assert np.array_equal(result.lesions.data + result.excluded_lesions.data, plain.lesions.data)
    assert bladder.label not in result.lesions.data
    volumes_ml = [patch.values.sum() * result.scan.voxel_ml for patch in result.fractions]
    assert volumes_ml == pytest.approx([row.volume_ml for row in result.table], rel=1e-4)


def test_edits_hold_under_other_settings(replay):
    edits = Edit("exclude", [BLADDER]), Edit("name", [NODE], "Iliac node")

    result = replay(*edits, kept_mm=[NODE, CAPSULE], fwhm_mm=6, segmenter="kmeans")

    assert result.reviewed
    assert row_at(result.excluded, BLADDER)
    assert row_at(result.table, NODE).name == "Iliac node"


def test_merged_lesions_add_up(plain, replay):
    parts = [row_at(plain.table, point) for point in (NODE, CAPSULE)]

    result = replay(Edit("merge", [NODE, CAPSULE]), Edit("name", [NODE], "Chain"))

    (chain,) = (row for row in result.table if row.name == "Chain")
    assert len(result.table) == len(plain.table) - 1
    assert chain.volume_ml == pytest.approx(sum(part.volume_ml for part in parts))
    assert chain.total_corrected == pytest.approx(sum(part.total_corrected for part in parts))
    assert chain.max == max(part.max for part in parts)
    both = np.isin(plain.lesions.data, [part.label for part in parts])
    assert np.array_equal(result.lesions.data == chain.label, both)


def test_an_even_lesion_is_split_midway(plain, replay):
    whole_ml = row_at(plain.table, CAPSULE).volume_ml

    result = replay(Edit("split", CAPSULE_ENDS), Edit("exclude", CAPSULE_ENDS[:1]))

    halves = row_at(result.excluded, CAPSULE_ENDS[0]), row_at(result.table, CAPSULE_ENDS[1])
    assert result.reviewed
    assert [half.volume_ml for half in halves] == pytest.approx([whole_ml / 2] * 2, rel=0.25)
    assert sum(half.volume_ml for half in halves) == pytest.approx(whole_ml, rel=0.1)


def test_a_missed_lesion_is_added_and_measured_even_in_an_excluded_region(scan, replay):
    organ = petjoint.Image(ball(FAINT, 20).astype(np.uint8), AFFINE)

    result = replay(Edit("add", [np.add(FAINT, (3, 0, 0))]), exclude=organ)

    added = row_at(result.table, FAINT)
    assert added.volume_ml == pytest.approx(ball(FAINT, 9).sum() * scan.voxel_ml, rel=0.3)
    assert added.mean_corrected == pytest.approx(1.4, rel=0.1)
    assert "added in review" in added.flags


@pytest.mark.parametrize("option", ["within", "exclude"])
def test_a_lesion_that_lies_mostly_beyond_a_border_is_clipped_there_and_not_lost(plain, replay, option):
    wanted = POSITIONS_MM[..., 0] < -19
    whole = row_at(plain.table, CAPSULE)

    result = replay(**{option: petjoint.Image(wanted == (option == "within"), AFFINE)})

    inside, beyond = (
        row_at(result.table, CAPSULE_ENDS[0]),
        row_at(result.excluded, np.add(CAPSULE, (6, 0, 0))),
    )
    assert np.array_equal(result.lesions.data == inside.label, (plain.lesions.data == whole.label) & wanted)
    assert 0.2 < inside.volume_ml / whole.volume_ml < 0.5
    assert inside.volume_ml + beyond.volume_ml == pytest.approx(whole.volume_ml)
    assert inside.total_corrected + beyond.total_corrected == pytest.approx(whole.total_corrected)
    assert inside.mean_corrected == pytest.approx(6, rel=0.12)


def test_the_blur_just_beyond_an_excluded_organ_goes_with_it(plain, replay):
    result = replay(exclude=petjoint.Image(ball(BLADDER, 13), AFFINE))

    assert [row.volume_ml for row in result.excluded] == [row_at(plain.table, BLADDER).volume_ml]
    assert len(result.table) == len(plain.table) - 1


def test_a_stroke_cuts_a_lesion_and_its_parts_keep_what_was_said_of_it(plain, replay):
    stroke = [(-7, -23, 265), (-7.2, -20, 265), (-7, -17, 265)]
    said = Edit("exclude", [CAPSULE]), Edit("name", [CAPSULE], "Heart")

    result = replay(*said, Edit("cut", [CAPSULE, *stroke], along=(0, 0, 1)), Edit("count", CAPSULE_ENDS[1:]))

    tip, (rest,) = row_at(result.table, CAPSULE_ENDS[1]), result.excluded
    assert (tip.name, rest.name, result.reviewed) == ("Heart", "Heart", True)
    assert POSITIONS_MM[result.lesions.data == tip.label, 0].min() == -6
    assert POSITIONS_MM[result.excluded_lesions.data > 0, 0].max() == -9


@pytest.mark.parametrize("factor", [0.6, 1.6])
def test_a_resized_lesion_has_the_volume_asked_for_and_much_the_same_total(plain, replay, factor):
    before = row_at(plain.table, CAPSULE)

    result = replay(Edit("resize", [CAPSULE], volume_ml=factor * before.volume_ml))

    after = row_at(result.table, CAPSULE)
    smaller, larger = sorted(
        (plain.lesions.data == before.label, result.lesions.data == after.label), key=np.sum
    )
    assert after.volume_ml == pytest.approx(factor * before.volume_ml, abs=result.scan.voxel_ml)
    assert larger[smaller].mean() > 0.98
    assert after.total_corrected == pytest.approx(before.total_corrected, rel=0.2)


def test_in_version_1_an_exclusion_is_of_one_part_wherever_it_stands(tmp_path):
    edits = [Edit("exclude", CAPSULE_ENDS[:1]), Edit("split", CAPSULE_ENDS)]
    record = {"format_version": 1, "edits": [edit.as_record() for edit in edits]}
    (tmp_path / "edits.json").write_text(json.dumps(record))

    assert list(read_edits(tmp_path / "edits.json").edits) == edits[::-1]


def test_edits_that_do_nothing_are_reported(plain, replay):
    failing = (
        Edit("exclude", [EMPTY]),
        Edit("add", [(-68, -50, 250)]),
        Edit("add", [(900, 0, 0)]),
        Edit("add", [np.add(BLADDER, (0, 19, 0))]),
        Edit("merge", [NODE, EMPTY]),
        Edit("split", [NODE, NODE]),
    )

    result = replay(*failing)

    assert result.table == plain.table
    assert not result.reviewed
    assert all(any(f"'{edit}' was not applied" in text for text in result.warnings) for edit in failing)


def test_the_edits_of_another_scan_get_one_note(replay):
    result = replay(*(Edit("exclude", [(900, 0, z)]) for z in range(26)))

    [note] = [text for text in result.warnings if "not applied" in text]
    assert note.startswith("26 of the 26 edits")


def test_an_addition_inside_an_excluded_lesion_is_reported(replay):
    result = replay(Edit("exclude", [BLADDER]), Edit("add", [BLADDER]))

    assert [edit.applied for edit in result.edits] == [True, False]


@pytest.mark.parametrize(
    ("kept_mm", "message"),
    [([NODE, CAPSULE], "did not cover"), ([NODE, CAPSULE, BLADDER, EMPTY], "not found")],
)
def test_totals_are_unreviewed_if_the_lesions_differ_from_those_seen(replay, kept_mm, message):
    result = replay(kept_mm=kept_mm)

    assert not result.reviewed
    assert any(message in text for text in result.warnings)


def test_a_kept_lesion_that_joins_an_excluded_one_is_not_lost_in_silence(replay):
    result = replay(Edit("exclude", CAPSULE_ENDS[:1]), kept_mm=[NODE, BLADDER, CAPSULE_ENDS[1]])

    assert not result.reviewed
    assert any("also holds uptake that the review kept" in text for text in result.warnings)


def test_an_excluded_spot_that_is_no_longer_found_leaves_the_review_whole(replay):
    assert replay(Edit("exclude", [EMPTY]), kept_mm=[NODE, BLADDER, CAPSULE]).reviewed


def test_a_failed_addition_gets_one_note(plain, replay):
    result = replay(Edit("add", [(900, 0, 0)]), kept_mm=[NODE, BLADDER, CAPSULE, (900, 0, 0)])

    [note] = set(result.warnings) - set(plain.warnings)
    assert "was not applied" in note


def test_a_focus_that_the_denoiser_flattens_can_be_added(scan):
    def flattening(scene):
        return lambda classes: ndimage.median_filter(scene.measured, 9)

    steps = petjoint.Steps(denoiser=flattening, outliner=strong_outlines)
    result = petjoint.run(scan, FWHM_MM, edits=Edits((Edit("add", [FAINT]),)), steps=steps)

    assert "added in review" in row_at(result.table, FAINT).flags


def test_command_takes_regions_and_keeps_excluded_lesions_in_files_of_their_own(scan, command, tmp_path):
    petjoint.write(scan, tmp_path / "pet.nii")
    organs = np.select([ball(BLADDER, 20), ball(NODE, 15), ball(EMPTY, 9)], [1, 2, 3]).astype(np.uint8)
    petjoint.write(petjoint.Image(organs, AFFINE), tmp_path / "organs.nii")
    edits = [{"action": "name", "points_mm": [NODE], "name": "=1+1"}]
    (tmp_path / "edits.json").write_text(json.dumps({"format_version": 1, "edits": edits}))
    out, regions = tmp_path / "out", tmp_path / "organs.nii"
    start = "run", "-o", out, "--fwhm", FWHM_MM, "--edits", tmp_path / "edits.json", "--within", regions

    status, printed, _ = command(*start, "--exclude", f"{regions}:1,3", tmp_path / "pet.nii")

    (node,) = read_rows(out / "lesions.csv")
    record = json.loads((out / "run.json").read_text())
    assert status == 0
    assert "reviewed tumour volume" in printed
    assert node["name"] == "'=1+1"
    assert record["totals"]["volume_ml"] == pytest.approx(float(node["volume_ml"]), rel=1e-5)
    assert np.unique(petjoint.read(out / "lesions.nii.gz").data).tolist() == [0, int(node["label"])]
    flags = {row["flags"] for row in read_rows(out / "excluded.csv")}
    assert flags == {"in an excluded region", "outside the given regions"}

    status, _, refusal = command(*start, "--exclude", f"{regions}:kidney", tmp_path / "pet.nii")
    assert status == 1
    assert "no region 'kidney'" in refusal


@pytest.mark.parametrize(
    ("edits", "rows"),
    [
        (None, [(1, "", "", 1), (2, "kidney", "normal", 5)]),
        (
            Edits((Edit("count", [(20, 0, 0)]),), [(20, 0, 0), (40, 0, 0)]),
            [(1, "", "", 1), (2, "kidney", "", 5)],
        ),
        (Edits((), [(20, 0, 0), (40, 0, 0)]), [(1, "", "", 1), (2, "kidney", "normal", 3), (3, "", "", 2)]),
        (Edits((Edit("merge", [(0, 0, 0), (40, 0, 0)]),)), [(1, "", "", 6)]),
    ],
    ids=["by default", "counted again", "kept by a stored review", "merged with a tumour"],
)
def test_what_is_left_out_by_default_is_one_named_row_until_a_review_counts_it(edits, rows):
    def spot(x, size):
        voxel, amount = Patch.at((x, 0, 0), np.ones((1, 1, 1), bool)), Quantity(size, 0.1)
        return Estimate(voxel, voxel, np.array([x, 0, 0]), amount, amount, amount, ())

    spots = [spot(0, 3), spot(20, 2), spot(40, 1)]
    grid, kidney = petjoint.Image(np.ones((41, 2, 2)), np.eye(4)), LeftOut("kidney", "normal")

    verdict = verdict_on(
        spots, grid, grid.data, Psf.of(5), Given(edits=edits), [], dict.fromkeys(spots[:2], kidney)
    )

    assert [
        (each.label, each.name, each.reason, each.estimate.volume_ml.value) for each in verdict.findings
    ] == rows
    assert verdict.reviewed == (edits is not None)


def test_anatomy_elsewhere_is_refused(scan):
    far = AFFINE.copy()
    far[2, 3] += 500

    with pytest.raises(petjoint.PetjointError, match="does not overlap"):
        petjoint.run(scan, FWHM_MM, anatomy=petjoint.Image(scan.data, far))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("label,name", "not JSON"),
        ("[]", "no list"),
        ('{"format_version": 3, "edits": []}', "format_version 3"),
        ('{"format_version": 1, "edits": [3]}', "edit 1"),
        ('{"format_version": 1, "edits": [{"action": "erase", "points_mm": [[0,0,0]]}]}', "no action"),
        ('{"format_version": 1, "edits": [{"action": "add", "points_mm": [0,0,0]}]}', "list of points"),
        ('{"format_version": 1, "edits": [{"action": "add", "points_mm": [[0,NaN,0]]}]}', "list of points"),
        ('{"format_version": 1, "edits": [{"action": "merge", "points_mm": [[0,0,0]]}]}', "two points"),
        ('{"format_version": 1, "edits": [], "kept_mm": 1}', "kept_mm"),
        ('{"format_version": 1, "edits": [], "kept": []}', "unknown key 'kept'"),
        pytest.param(" " * 2_000_000, "too large", id="huge"),
    ],
)
def test_bad_edits_are_refused_with_the_cause(tmp_path, text, message):
    (tmp_path / "edits.json").write_text(text)

    with pytest.raises(petjoint.PetjointError, match=message):
        read_edits(tmp_path / "edits.json")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_edits_are_read_as_editors_save_them(tmp_path, encoding):
    text = '{"format_version": 1,\r\n"edits": [{"action": "Name", "points_mm": [[1,2,3]], "name": " Côlon"}]}'
    (tmp_path / "edits.json").write_bytes(text.replace("lon", r"lon\u0000").encode(encoding))

    assert read_edits(tmp_path / "edits.json") == Edits((Edit("name", [(1, 2, 3)], "Côlon"),))


def test_run_options_can_be_sent_to_another_process():
    options = RunOptions(fwhm="6", exclude=("organs.nii:1",))

    assert pickle.loads(pickle.dumps(options)) == options
