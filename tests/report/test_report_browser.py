"""The report in Chromium, offline."""

import json
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from review_scene import (
    AFFINE,
    BLADDER,
    CAPSULE_ENDS,
    FAINT,
    FWHM_MM,
    NODE,
    ball,
    make_scan,
    read_rows,
    row_at,
)

import petjoint
from petjoint.lesions.estimates import TOO_SMALL
from petjoint.model.edits import Edit, Edits

FLAGS = ["--disable-background-networking", "--use-angle=swiftshader", "--enable-unsafe-swiftshader"]
WITHOUT_WEBGL = """
const getContext = HTMLCanvasElement.prototype.getContext;
HTMLCanvasElement.prototype.getContext = function (kind, options) {
  return kind.startsWith("webgl") ? null : getContext.call(this, kind, options);
};"""
PATIENCE_MS = 60_000


@pytest.fixture(scope="module")
def browser(program):
    with sync_playwright() as playwright:
        expect.set_options(timeout=PATIENCE_MS)
        yield playwright.chromium.launch(executable_path=program("chromium"), args=FLAGS)


@pytest.fixture
def open_report(browser):
    context = browser.new_context(viewport={"width": 1440, "height": 900}, offline=True)
    context.set_default_timeout(PATIENCE_MS)
    faults = []

    def block(route):
        faults.append(route.request.url)
        route.abort()

    def open_page(folder, webgl=True):
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        if not webgl:
            page.add_init_script(WITHOUT_WEBGL)
        page.goto((folder / "report.html").as_uri())
        assert page.wait_for_selector("[data-viewer]").get_attribute("data-viewer") == (
            "ready" if webgl else "absent"
        )
        return page

    context.route(lambda url: not url.startswith("file:"), block)
    yield open_page
    context.close()
    assert not faults


def line(page, label):
    return page.locator(f'tr[data-label="{label}"]')


def save_edits(page, path):
    with page.expect_download() as download:
        page.click("#save")
    assert page.inner_text("#next code") == f"--edits {download.value.suggested_filename}"
    download.value.save_as(path)
    return path


def cursor_mm(page):
    page.evaluate("new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)))")
    return np.array(page.inner_text("#position").removeprefix("RAS").removesuffix("mm").split(","), float)


def value_at(image, point_mm):
    return image.data[tuple(np.linalg.solve(image.affine, [*point_mm, 1])[:3].round().astype(int))]


def test_excluding_the_bladder_of_a_real_scan_lowers_the_total_by_its_volume(
    shared_data, command, open_report, tmp_path
):
    run = "run", shared_data / "sarcoma-wholebody" / "image", "--fwhm", 7.5
    before, after = tmp_path / "before", tmp_path / "after"
    assert command(*run, "-o", before)[0] == 0
    rows, labels = read_rows(before / "lesions.csv"), petjoint.read(before / "lesions.nii.gz")
    bladder = max(rows, key=lambda row: float(row["max"]))
    tumour = value_at(labels, (-44.53, -44.53, -789.74))
    page = open_report(before)
    assert (before / "report.html").stat().st_size <= 15e6
    assert "tumour volume" not in page.inner_text("header")

    line(page, int(tumour)).locator("b").click()
    at_mm = cursor_mm(page)
    assert value_at(labels, at_mm) == tumour
    for shown, name in {"original": "scan", "denoised": "denoised", "corrected": "corrected"}.items():
        expected = value_at(petjoint.read(before / f"{name}.nii.gz"), at_mm)
        assert float(page.inner_text(f"#value-{shown}")) == pytest.approx(expected, rel=0.004)
    line(page, bladder["label"]).get_by_role("checkbox").uncheck()
    previewed_ml = float(page.inner_text("#total-volume"))
    assert command(*run, "-o", after, "--edits", save_edits(page, tmp_path / "edits.json"))[0] == 0

    first, second = (json.loads((folder / "run.json").read_text()) for folder in (before, after))
    fall_ml = first["totals"]["volume_ml"] - second["totals"]["volume_ml"]
    assert fall_ml == pytest.approx(float(bladder["volume_ml"]), rel=1e-5)
    assert previewed_ml == pytest.approx(second["totals"]["volume_ml"], rel=1e-3)
    assert (first["reviewed"], second["reviewed"]) == (False, True)
    assert read_rows(after / "lesions.csv") == [row for row in rows if row is not bladder]
    assert "Total tumour volume" in open_report(after, webgl=False).inner_text("header")


def test_clicks_in_the_images_split_and_add_lesions(open_report, tmp_path):
    scan = make_scan()
    anatomy = petjoint.Image(np.where(ball(NODE, 12), 900.0, -1000.0), AFFINE)
    result = petjoint.run(scan, FWHM_MM, anatomy=anatomy, exclude=petjoint.Image(ball(BLADDER, 20), AFFINE))
    result.save(tmp_path / "out")
    page = open_report(tmp_path / "out")
    capsule = row_at(result.table, np.mean(CAPSULE_ENDS, axis=0))
    expect(line(page, result.excluded[0].label).get_by_role("checkbox")).to_be_disabled()

    def pixel_of(point_mm):
        """The point's pixel in the axial plane, whose scale two clicks give, after scrolling to it."""
        box = page.locator("#slices").bounding_box()
        middle = np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 4])
        seen_mm = []
        for offset in (-100, 100):
            page.mouse.click(*(middle + offset))
            seen_mm.append(cursor_mm(page)[:2])
        # Further right and down on the screen is towards the patient's left and back.
        assert (seen_mm[1] < seen_mm[0]).all()
        slices = round((point_mm[2] - cursor_mm(page)[2]) / AFFINE[2, 2])
        for _ in range(abs(slices)):
            page.mouse.wheel(0, 100 * int(np.sign(slices)))
            cursor_mm(page)
        assert cursor_mm(page)[2] == pytest.approx(point_mm[2], abs=2)
        return middle - 100 + 200 * (point_mm[:2] - seen_mm[0]) / (seen_mm[1] - seen_mm[0])

    pixels = [pixel_of(point_mm) for point_mm in CAPSULE_ENDS]
    page.mouse.click(*pixels[0])
    expect(page.locator("#chosen-title")).to_have_text(f"Lesion {capsule.label}")
    page.click("#split")
    for pixel in pixels:
        page.mouse.click(*pixel)
    page.click("#finish")
    page.locator("tr", has_text=f"{capsule.label}a").get_by_role("checkbox").uncheck()
    assert page.inner_text("#total-volume") == "–"
    pixel = pixel_of(FAINT)
    page.click("#add-mass")
    page.mouse.click(*pixel)
    page.mouse.click(*pixel + 10)
    mass = json.loads(save_edits(page, tmp_path / "mass.json").read_text())["edits"][-1]
    assert (mass["action"], len(mass["points_mm"])) == ("add", 2)
    page.click("#undo")
    assert page.locator("tr", has_text="+1").count() == 0
    page.click("#add")
    page.mouse.click(*pixel)
    page.locator("tr", has_text="+2").locator(".name").fill("Missed")
    page.keyboard.press("Tab")

    replayed = petjoint.run(scan, FWHM_MM, edits=save_edits(page, tmp_path / "edits.json"))
    assert row_at(replayed.table, FAINT).name == "Missed"
    assert row_at(replayed.excluded, CAPSULE_ENDS[0])
    assert row_at(replayed.table, CAPSULE_ENDS[1])
    # The regions were not given again, so the bladder is back, unseen.
    assert "not seen in review" in row_at(replayed.table, BLADDER).flags
    assert not replayed.reviewed


def test_a_box_in_the_projection_and_the_x_key_leave_lesions_out(open_report, tmp_path):
    scan = make_scan()
    first = petjoint.run(scan, FWHM_MM, edits=Edits((Edit("add", [(900, 0, 0)]),)))
    first.save(tmp_path / "out")
    page = open_report(tmp_path / "out")
    box = page.locator("#projection canvas").bounding_box()

    # The patient's left, where the node and the capsule are, is on the right.
    page.mouse.move(box["x"] + 0.55 * box["width"], box["y"] + 40)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] + 30, box["y"] + box["height"] - 40, steps=2)
    page.mouse.up()
    boxed = petjoint.run(scan, FWHM_MM, edits=save_edits(page, tmp_path / "edits.json"))

    assert {row.label for row in boxed.excluded} == {row.label for row in first.table if row.x_mm < 0}
    # The addition that failed is not saved again.
    assert (first.reviewed, boxed.reviewed, len(boxed.excluded)) == (False, True, 2)
    bladder = line(page, row_at(first.table, BLADDER).label)
    bladder.locator("b").click()
    page.keyboard.press("x")
    expect(bladder.get_by_role("checkbox")).not_to_be_checked()
    assert "Saved" not in page.inner_text("#next")


def test_the_corrected_mean_of_a_lesion_too_small_to_resolve_is_not_bold(open_report, tmp_path):
    result = petjoint.run(make_scan(), FWHM_MM)
    large, small, *others = result.table
    replace(result, table=(large, replace(small, flags=(TOO_SMALL,)), *others)).save(tmp_path / "out")
    page = open_report(tmp_path / "out", webgl=False)

    for row, weights in (large, ["600", "600"]), (small, ["400", "600"]):
        cells = line(page, row.label).locator("td.corrected")
        assert cells.evaluate_all("(all) => all.map((cell) => getComputedStyle(cell).fontWeight)") == weights


def test_without_webgl_the_table_still_sorts_and_a_second_review_keeps_the_first(open_report, tmp_path):
    scan = make_scan()
    first = petjoint.run(scan, FWHM_MM)
    first.save(tmp_path / "out")
    bladder, node, capsule = (
        row_at(first.table, point).label for point in (BLADDER, NODE, np.mean(CAPSULE_ENDS, axis=0))
    )
    page = open_report(tmp_path / "out", webgl=False)
    assert page.evaluate("[...document.images].filter((image) => image.naturalWidth).length") >= 4 + 4 * 3

    page.get_by_role("button", name="Max").click(click_count=2)
    order = page.eval_on_selector_all("tr[data-label]", "(rows) => rows.map((row) => +row.dataset.label)")
    assert order == [row.label for row in sorted(first.table, key=lambda row: row.max)]
    page.uncheck("#count-all")
    assert page.inner_text("#total-volume") == "0"
    page.click("#undo")
    line(page, bladder).get_by_role("checkbox").uncheck()
    petjoint.run(scan, FWHM_MM, edits=save_edits(page, tmp_path / "1.json")).save(tmp_path / "out")

    page = open_report(tmp_path / "out", webgl=False)
    line(page, node).locator("b").click()
    page.click("#merge")
    line(page, capsule).locator("b").click()
    line(page, node).locator(".name").fill("<b>Chain</b>")
    last = petjoint.run(scan, FWHM_MM, edits=save_edits(page, tmp_path / "2.json"))

    assert last.reviewed
    assert [row.label for row in last.excluded] == [bladder]
    assert [(row.label, row.name) for row in last.table if row.name] == [(min(node, capsule), "<b>Chain</b>")]
    assert len(last.table) == len(first.table) - 2
