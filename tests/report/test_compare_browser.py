"""The pages of a comparison and of a phantom in Chromium, on screen and on paper."""

import io
import re
import shlex
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import small_scans
from compare_scene import HOT, LIVER_MM, first, followup, upper_part
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

import petjoint
from petjoint import Image, PetjointError

BOXES = "all => all.map((each) => each.getBoundingClientRect().toJSON())"
ALL_IN_VIEW = "[...document.querySelectorAll('html, section')].every(it => it.scrollWidth <= it.clientWidth)"
CLIPPED_LABELS = """() => [...document.querySelectorAll("svg text")].filter((text) => {
  const inner = text.getBoundingClientRect(), outer = text.closest("svg").getBoundingClientRect();
  return inner.left < outer.left - 1 || inner.right > outer.right + 1 || inner.top < outer.top - 1
    || inner.bottom > outer.bottom + 1;
}).map((text) => text.textContent)"""


@pytest.fixture(scope="module")
def open_page(program):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page(offline=True)
        faults = []
        page.on("pageerror", faults.append)

        def opened(path, width=1366):
            page.set_viewport_size({"width": width, "height": 700})
            page.goto(path.as_uri())
            return page

        yield opened
    assert not faults


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """A pair with no reference, a crowded pair in no unit, three runs in Bq/mL, and a phantom."""
    home = tmp_path_factory.mktemp("pages")
    first().save(home / "P7 <before>")
    upper_part(followup("same")).save(home / "P7 after")
    petjoint.compare(home / "P7 <before>", home / "P7 after").save(home / "pair")

    row = first().table[0]
    crowd = tuple(
        replace(row, label=label, x_mm=row.x_mm + label / 4, name="n" * 40) for label in range(1, 26)
    )
    crowded = replace(first(), table=crowd, scan=Image(first().scan.data, first().scan.affine))
    petjoint.compare(crowded, crowded, matches=[(each.label,) * 2 for each in crowd]).save(home / "crowded")

    in_bq = petjoint.run(Image(first().scan.data * 31_000, first().scan.affine, "Bq/mL"), 7)
    petjoint.compare(in_bq, replace(in_bq, table=in_bq.table[:1]), in_bq).save(home / "course")

    scan = petjoint.simulate("nema", voxel_mm=4, contrast=10).scan
    petjoint.phantom(Image(scan.data * 1000, scan.affine)).save(home / "it's $a phantom")
    found = {name: home / name / "compare.html" for name in ("pair", "crowded", "course")}
    return found | {"phantom": home / "it's $a phantom" / "report.html"}


def sheets(page):
    return [sheet.extract_text() for sheet in PdfReader(io.BytesIO(page.pdf(format="A4"))).pages]


def overlap(one, other):
    return all(
        min(one[end], other[end]) - max(one[start], other[start]) > 1
        for start, end in (("left", "right"), ("top", "bottom"))
    )


@pytest.mark.parametrize("name", ["pair", "crowded", "course", "phantom"])
def test_nothing_is_hidden_clipped_or_unknown_at_any_width(pages, open_page, name):
    page = open_page(pages[name])
    assert not re.search(r"unknown|(?<!\w)[-−]0(\.0+)?(?![.\d])", page.inner_text("body"))
    for width in (768, 820, 1024, 1280, 1366):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.evaluate(ALL_IN_VIEW), width
        assert page.evaluate(CLIPPED_LABELS) == []
        assert not any(
            overlap(*pair) for pair in combinations(page.locator("section").evaluate_all(BOXES), 2)
        )


def test_scans_of_different_lengths_have_one_scale_and_their_ids(pages, open_page):
    page = open_page(pages["pair"])
    assert page.inner_text("h1") == "Comparison: before → after"
    before, after = page.locator(".scans rect").evaluate_all(BOXES)
    assert after["height"] / before["height"] == pytest.approx(39 * 3.6 / (64 * 4), rel=0.02)
    assert after["width"] / before["width"] == pytest.approx(80 * 4.2 / (72 * 4), rel=0.02)


def test_numbers_of_close_lesions_stand_apart(pages, open_page):
    marks = (
        open_page(pages["crowded"], 820).locator(".scans figure").first.locator(".mark").evaluate_all(BOXES)
    )
    assert len(marks) == 25 and min(mark["height"] for mark in marks) >= 11
    assert not any(overlap(*pair) for pair in combinations(marks, 2))


def test_the_table_sorts_and_keeps_its_headings_on_screen_and_paper(pages, open_page):
    page = open_page(pages["crowded"], 820)
    for expected in (range(1, 26), range(25, 0, -1)):
        page.get_by_role("button", name="#").click()
        assert page.locator(".lesions td:first-child").all_inner_texts() == list(map(str, expected))
    page.locator(".lesions tbody tr").nth(18).scroll_into_view_if_needed()
    assert page.locator(".lesions th").first.bounding_box()["y"] == pytest.approx(0, abs=1)

    with_rows = [text for text in sheets(page) if "Label" in text]
    assert len(with_rows) > 1 and all("Maximum" in text for text in with_rows)
    page.emulate_media(media="print")
    sizes = page.locator(".lesions *").evaluate_all(
        "all => all.map((each) => getComputedStyle(each).fontSize)"
    )
    page.emulate_media(media="null")
    assert min(float(size.removesuffix("px")) for size in sizes) * 0.75 >= 8


def click_at(page, point_mm):
    """The picture spans 288 by 256 mm, with the patient's right on the left."""
    size = page.locator("#slice").bounding_box()
    across, down = 0.5 - point_mm[0] / 288, 0.5 - point_mm[2] / 256
    page.click("#slice", position={"x": size["width"] * across, "y": size["height"] * down})
    return size["width"] / 288


def picked(page):
    option, position = page.inner_text("#option").split()
    return option, [float(value) for value in position.split(",")]


def test_a_click_gives_the_point_that_is_shown_also_after_going_back(open_page, tmp_path):
    petjoint.compare(first(), followup("same")).save(tmp_path)
    page = open_page(tmp_path / "compare.html", 820)
    page.locator("details").evaluate("(each) => each.open = true")
    px_per_mm = click_at(page, LIVER_MM)
    assert picked(page) == ("--liver", pytest.approx(LIVER_MM, abs=3))
    assert page.locator("#point").bounding_box()["width"] == pytest.approx(30 * px_per_mm, rel=0.03)

    page.fill("#depth", "15")
    click_at(page, HOT[0])
    assert page.is_hidden("#chosen")
    assert page.inner_text("#refusal").startswith("It touches lesion 1 in the baseline scan.")
    with pytest.raises(PetjointError, match="touches lesion 1 "):
        petjoint.compare(first(), followup("same"), liver_mm=HOT[0])

    click_at(page, LIVER_MM)
    moved = picked(page), page.get_attribute("#slice", "src")
    page.goto("about:blank")
    page.go_back()
    page.locator("details").evaluate("(each) => each.open = true")
    click_at(page, LIVER_MM)
    assert (picked(page), page.get_attribute("#slice", "src")) == moved


def test_the_phantoms_command_works_anywhere_and_its_table_prints_whole(
    pages, open_page, command, tmp_path, monkeypatch
):
    page = open_page(pages["phantom"])
    assert page.inner_text("h1").endswith("it's $a phantom")
    monkeypatch.chdir(tmp_path)
    petjoint.write(Image(small_scans.blurred(), np.diag([4, 4, 4, 1.0])), "pet.nii.gz")
    program, *arguments = shlex.split(page.inner_text("#command"))
    assert (program, arguments[-1]) == ("petjoint", str(pages["phantom"].with_name("phantom.json")))
    status, _, message = command(*arguments)
    assert status == 0, message
    (sheet,) = (text for text in sheets(page) if "→" in text)
    assert "Diameter" in sheet
