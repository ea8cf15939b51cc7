import base64
import io
import json
from dataclasses import replace
from itertools import combinations

import numpy as np
import PIL.Image
import pytest
from review_scene import FWHM_MM, NODE, make_scan

import petjoint
from petjoint.model.edits import Edit, Edits
from petjoint.report.display_unit import DisplayUnit
from petjoint.report.page import number
from petjoint.report.pictures import projection, slice_through
from petjoint.report.run_page import RunPage
from petjoint.report.run_stills import number_places
from petjoint.report.volumes import Shown, pack_volumes


def pixels_of(picture):
    content = base64.b64decode(picture.uri.partition(",")[2])
    return np.asarray(PIL.Image.open(io.BytesIO(content)).convert("L"))


@pytest.mark.parametrize(
    ("view", "size", "expected"),
    [
        ("axial", (200, 100), (0.175, 0.25)),
        ("coronal", (200, 150), (0.175, 0.25)),
        ("sagittal", (133, 200), (0.25, 0.25)),
    ],
)
def test_a_spot_at_the_right_front_and_top_is_drawn_at_the_top_left(view, size, expected):
    data = np.zeros((20, 10, 10), np.float32)
    data[16, 7, 7] = 1
    scan, spot_mm = petjoint.Image(data, np.diag([2.0, 2, 3, 1])), (32, 14, 21)
    drawing = {"top": 1, "size_px": 200}

    for picture in projection(scan, view, **drawing), slice_through(scan, view, spot_mm, **drawing):
        pixels = pixels_of(picture)
        darkest = (np.argwhere(pixels == pixels.min()).mean(axis=0) + 0.5) / pixels.shape
        assert pixels.shape[::-1] == size
        assert darkest[::-1] == pytest.approx(expected, abs=0.01)
        assert picture.position(spot_mm) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("value", "text"),
    [(7.911, "7.91"), (9.996, "10.0"), (273860.4, "273860"), (2e-8, "2.00e-08"), (None, "–")],
)
def test_numbers_keep_three_digits(value, text):
    assert number(value) == text


@pytest.mark.parametrize(
    ("unit", "level", "name", "size"),
    [("SUVbw", 0.01, "SUV", 1), ("Bq/mL", 5000, "kBq/mL", 1e3), ("unknown", 1e-8, "10⁻⁹ units", 1e-9)],
)
def test_uptake_is_shown_in_a_handy_multiple_of_its_unit(unit, level, name, size):
    shown = DisplayUnit.of(unit, level)

    assert (shown.name, shown.size) == (name, pytest.approx(size, rel=1e-9, abs=0))


def test_a_page_in_kilobecquerels_scales_uptake_and_not_volume():
    scan = make_scan()
    result = petjoint.run(replace(scan, data=5000 * scan.data, unit="Bq/mL"), FWHM_MM)

    page = RunPage(result).html()

    assert f'id="total-corrected">{number(result.totals["total_corrected"] / 1000, 4)}<' in page
    assert f'id="total-volume">{number(result.totals["volume_ml"], 4)}<' in page
    assert f">{number(result.table[0].max / 1000)}</td>" in page


def test_a_left_out_organ_hides_no_lesion_in_a_projection():
    labels = np.zeros((20, 4, 20), np.uint16)
    labels[2:18, 0, 2:18], labels[8:12, 3, 8:12] = 2, 1
    scan = petjoint.Image(np.zeros(labels.shape), np.eye(4))

    both, alone = (
        pixels_of(projection(scan, "coronal", top=1, labels=each, muted=[2], size_px=200))[100, 70:90]
        for each in (labels, labels * (labels == 1))
    )

    assert both.min() < 255
    assert np.array_equal(both, alone)


def test_the_numbers_of_close_lesions_stay_apart_in_the_smallest_projection():
    picture = projection(petjoint.Image(np.ones((100, 2, 200)), np.eye(4)), "coronal", top=1)
    points_mm = {25: [50, 0, 100], 32: [46, 0, 100], 107: [48, 0, 99], 8: [0, 0, 199]}

    places = number_places(picture, points_mm, height_px=300)

    assert [label for label, *_ in places] == list(points_mm)
    for (_, *one), (_, *other) in combinations(places, 2):
        assert (np.abs(np.subtract(one, other)) * (150, 300) > (24, 12)).any()
    assert all(0.03 < across < 0.97 and 0.02 < down < 0.98 for _, across, down in places)


def test_a_page_without_a_unit_does_not_call_it_unknown():
    scan = petjoint.Image(make_scan().data, np.diag([3, 3, 3.5, 1]))

    page = RunPage(petjoint.run(scan, FWHM_MM)).html()

    assert "unknown" not in page[: page.index("<script")]


def test_volumes_that_would_not_fit_are_averaged_in_place():
    data = np.random.default_rng(0).gamma(4, size=(60, 60, 60)).astype(np.float32)
    images = dict.fromkeys(("original", "denoised", "corrected"), petjoint.Image(data, np.eye(4)))
    shown = Shown(images, np.zeros(data.shape, np.uint16), 4.0)

    whole, fitted = pack_volumes(shown, 10**7), pack_volumes(shown, 120_000)

    assert whole["factors"] == [1, 1, 1]
    assert len(json.dumps(fitted["packed"])) < 121_000
    assert fitted["factors"] == [2, 2, 2]
    assert np.array(fitted["affine"])[:3, 3].tolist() == [0.5] * 3


def test_page_keeps_text_as_text_and_shows_only_known_facts(tmp_path):
    markup = "</script><img src=x>"
    facts = {"scanner": markup, "sex": "F", "other": "Doe^Jane", "dose_mbq": 370.0}
    scan = replace(make_scan(), acquisition=facts, notes=(markup,))

    petjoint.run(scan, FWHM_MM, edits=Edits((Edit("name", [NODE], markup),))).save(tmp_path / "out")

    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert markup not in page
    assert page.count("&lt;/script&gt;&lt;img src=x&gt;") == 5
    assert "370 MBq" in page
    assert "Doe^Jane" not in page
    assert str(tmp_path) not in page
