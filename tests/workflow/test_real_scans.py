import numpy as np
import pytest
from overlap import dice

import petjoint


def test_each_sarcoma_is_one_lesion_that_matches_its_outline(shared_data):
    overlaps = []
    for case in sorted((shared_data / "sarcoma-cohort").glob("STS_*")):
        scan, outline = (petjoint.read(case / f"PET_{name}.nii.gz") for name in ("image", "mask"))
        result = petjoint.run(scan, 7.5)
        (label,) = set(np.unique(result.lesions.data[outline.data > 0])) - {0}
        overlaps.append(dice(result.lesions.data == label, outline.data > 0))
        assert result.corrected.data.sum() == pytest.approx(scan.data.sum(), rel=0.01)
    assert np.median(overlaps) >= 0.82


@pytest.mark.parametrize(
    ("series", "fwhm_mm"), [("pet_recon_1", (3.4, 3.4, 4.5)), ("pet_recon_2", (3.1, 3.1, 3.4))]
)
def test_scanned_spheres_have_their_standard_volumes(shared_data, series, fwhm_mm):
    table = petjoint.run(petjoint.read(shared_data / "nema-iq" / series), fwhm_mm).table
    volumes_ml = np.pi / 6000 * np.array([37, 28, 22, 17, 13, 10]) ** 3
    assert [row.volume_ml for row in table[:5]] == pytest.approx(volumes_ml[:5], rel=0.1)
    assert table[5].volume_ml == pytest.approx(volumes_ml[5], rel=0.3)


def test_a_large_tumour_hardly_depends_on_the_fwhm(shared_data):
    for case in ("STS_002", "STS_005"):
        scan = petjoint.read(shared_data / "sarcoma-cohort" / case / "PET_image.nii.gz")
        volumes_ml = [petjoint.run(scan, fwhm_mm).table[0].volume_ml for fwhm_mm in (4, 6, 7.5)]
        assert max(volumes_ml) < 1.2 * min(volumes_ml)
