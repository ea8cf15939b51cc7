"""`run --outlines`: the user's regions are the lesions."""

import numpy as np
import pytest
from review_scene import AFFINE, BLADDER, FAINT, FWHM_MM, NODE, ball, make_scan, read_rows
from scipy import ndimage

import petjoint
from petjoint.model.patch import Patch
from petjoint.model.region import Region

LABELS = np.select([ball(NODE, 9), ball(FAINT, 9)], [7, 3]).astype(np.uint8)
MEASURED = "volume_ml", "mean", "max", "peak", "tlg", "volume_suv2_5_ml", "volume_41max_ml"


def region(label, name, shares):
    return Region(label, name, Patch.whole(np.float32(shares)))


def test_each_region_keeps_its_outline_name_and_label_and_gets_its_true_uptake(command, tmp_path):
    petjoint.write(make_scan(), tmp_path / "pet.nii")
    petjoint.write(petjoint.Image(LABELS, AFFINE), tmp_path / "gtv.nii")
    (tmp_path / "gtv.tsv").write_text("index\tname\n7\tNode\n3\tFaint\n")
    out = tmp_path / "out"

    command("run", tmp_path / "pet.nii", "-o", out, "--fwhm", FWHM_MM, "--outlines", tmp_path / "gtv.nii")

    rows = read_rows(out / "lesions.csv")
    assert [(row["label"], row["name"]) for row in rows] == [("3", "Faint"), ("7", "Node")]
    assert np.array_equal(petjoint.read(out / "lesions.nii.gz").data, LABELS)
    for row, truth in zip(rows, (1.4, 5), strict=True):
        assert float(row["mean_corrected_low"]) < truth < float(row["mean_corrected_high"])
        assert float(row["mean_corrected"]) == pytest.approx(truth, rel=0.06)
    assert {row["reason"] for row in read_rows(out / "excluded.csv")} == {"outside the given regions"}


@pytest.mark.parametrize("finer", [1, 2], ids=["as scanned", "resampled"])
def test_a_region_within_a_hot_lesion_is_measured_as_measure_does(finer):
    def resampled(data):
        return ndimage.zoom(np.float32(data), finer, order=1, grid_mode=True, mode="nearest")

    scan = petjoint.Image(resampled(make_scan().data), AFFINE @ np.diag([1 / finer] * 3 + [1]), "SUVbw")
    regions = [region(1, "GTV", resampled(ndimage.uniform_filter(np.float32(ball(BLADDER, 12)), 2)))]

    [row] = petjoint.run(scan, FWHM_MM, outlines=regions).table

    [measured] = petjoint.measure(scan, regions).table
    assert [row[key] for key in MEASURED] == pytest.approx([measured[key] for key in MEASURED], rel=1e-4)
    assert row.mean_corrected == pytest.approx(12, rel=0.15)


@pytest.mark.parametrize(
    ("shares", "message"),
    [([ball(NODE, 9), ball(NODE, 14)], "GTV and CTV overlap"), ([np.zeros(LABELS.shape)], "No outline lies")],
)
def test_outlines_that_cannot_be_the_lesions_are_refused(shares, message):
    regions = [region(1, name, each) for name, each in zip(("GTV", "CTV"), shares, strict=False)]

    with pytest.raises(petjoint.PetjointError, match=message):
        petjoint.run(make_scan(), FWHM_MM, outlines=regions)
