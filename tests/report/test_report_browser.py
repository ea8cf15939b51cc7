"""The run's report in Chromium: as a file with no network, and served by `petjoint review`."""

import errno
import json
import os
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from report_pages import CHROMIUM_FLAGS, PATIENCE_MS, WITHOUT_WEBGL, Report
from review_scene import (
    AFFINE,
    BLADDER,
    CAPSULE,
    CAPSULE_ENDS,
    EMPTY,
    FAINT,
    FWHM_MM,
    NODE,
    STEPS,
    ball,
    make_scan,
    read_rows,
    row_at,
)

import petjoint
from petjoint.lesions.estimates import TOO_SMALL
from petjoint.model.edits import Edit, Edits
from petjoint.server.serving import serving

LONG_NAME = "Left external iliac node, 2nd from below"


@pytest.fixture(scope="module")
def browser(program):
    with sync_playwright() as playwright:
        expect.set_options(timeout=PATIENCE_MS)
        yield playwright.chromium.launch(executable_path=program("chromium"), args=CHROMIUM_FLAGS)


@pytest.fixture(scope="module")
def replay():
    scan = make_scan()
    return lambda edits=None, **options: petjoint.run(scan, FWHM_MM, edits=edits, steps=STEPS, **options)


@pytest.fixture(scope="module")
def plain(replay):
    return replay(anatomy=petjoint.Image(np.where(ball(NODE, 12), 900.0, -1000.0), AFFINE))


@pytest.fixture(scope="module")
def labels(plain):
    """Of the bladder, the capsule and the node."""
    return [row_at(plain.table, point).label for point in (BLADDER, CAPSULE, NODE)]


@pytest.fixture
def folder(plain, tmp_path, monkeypatch):
    monkeypatch.setattr("petjoint.server.desk.Steps", lambda: STEPS)
    plain.save(tmp_path / "P01")
    return tmp_path / "P01"


@pytest.fixture
def open_report(browser):
    """Opens a folder's report, or the address of a test's own server."""
    contexts, faults = [], []

    def block(route):
        faults.append(route.request.url)
        route.abort()

    def open_page(place, webgl=False, width=1366, **options):
        is_served = isinstance(place, str)
        context = browser.new_context(viewport={"width": width, "height": 768}, **options)
        contexts.append(context)
        context.set_default_timeout(PATIENCE_MS)
        context.route(lambda url: not url.startswith(place if is_served else "file:"), block)
        page = context.new_page()
        page.on("pageerror", faults.append)
        if not is_served:
            page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        if not webgl:
            page.add_init_script(WITHOUT_WEBGL)
        page.goto(place if is_served else (place / "report.html").as_uri())
        viewer = page.wait_for_selector("[data-viewer]").get_attribute("data-viewer")
        assert viewer == ("ready" if webgl else "absent")
        return Report(page), page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


def value_at(image, point_mm):
    return image.data[tuple(np.linalg.solve(image.affine, [*point_mm, 1])[:3].round().astype(int))]


def test_the_images_can_be_read_and_edited_with_a_mouse(open_report, folder, plain, labels, replay):
    report, page = open_report(folder, webgl=True)
    bladder, capsule, node = labels
    assert page.title().startswith(f"P01 · Scan {plain.provenance['checksums']['scan'][:8]}")
    assert "P01 " not in (folder / "report.html").read_text(encoding="utf-8")
    expect(page.locator("#chosen-title")).to_have_text(f"Lesion {bladder}")

    report.choose(node)
    at_mm = report.cursor_mm()
    assert value_at(plain.lesions, at_mm) == node
    for name, image in {
        "original": plain.scan,
        "denoised": plain.denoised,
        "corrected": plain.corrected,
    }.items():
        assert float(page.inner_text(f"#value-{name}")) == pytest.approx(value_at(image, at_mm), rel=0.006)
    report.wheel(5, times=15)
    assert report.cursor_mm()[2] - at_mm[2] == pytest.approx(AFFINE[2, 2])

    # The patient's left, where the node and the capsule are, is on the right.
    box = page.locator("#projection canvas").bounding_box()
    left, right, bottom = (
        box["x"] + 0.55 * box["width"],
        box["x"] + box["width"] + 30,
        box["y"] + box["height"],
    )
    report.drag((left, box["y"] + 40), (right, bottom - 40))
    assert {int(row[0]) for row in report.rows() if not row[1]} == {capsule, node}
    report.line(capsule).locator(".name").fill("Heart")
    before = report.rows()
    report.split_capsule()
    report.box(f"{capsule}b").check()
    assert page.inner_text("#total-volume") == "–"
    report.remove("split")
    assert report.rows() == before
    page.keyboard.press("Control+z")

    report.add((-72, -54, 275))
    expect(page.locator("#prompt")).to_contain_text("no uptake")
    [pixel] = report.pixels_of(FAINT)
    page.click("#add-mass")
    page.mouse.click(*pixel)
    page.mouse.click(*pixel + 10)
    report.line("+1").locator(".name").fill("Missed")

    replayed = replay(report.download(folder / "edits.json"))
    assert replayed.reviewed
    assert [row_at(replayed.table, point).name for point in (FAINT, CAPSULE_ENDS[1])] == ["Missed", "Heart"]
    assert row_at(replayed.excluded, CAPSULE_ENDS[0]).name == "Heart"


def test_a_finger_places_pins_and_scrolls_without_leaving_lesions_out(open_report, folder, labels):
    report, page = open_report(folder, webgl=True, width=820, has_touch=True)
    pixels = report.pixels_of(*CAPSULE_ENDS)
    page.touchscreen.tap(*pixels[0])
    page.locator("#lesions").scroll_into_view_if_needed()

    page.tap("#split")

    expect(page.locator("#prompt")).to_be_in_viewport(ratio=1)
    expect(page.locator("#marks")).to_be_in_viewport(ratio=0.9)
    for pixel in report.pixels_of(*CAPSULE_ENDS):
        page.touchscreen.tap(*pixel)
    page.tap("#finish")
    expect(report.line(f"{labels[1]}b")).to_be_visible()

    top, box = page.evaluate("scrollY"), page.locator("#projection canvas").bounding_box()
    session = page.context.new_cdp_session(page)
    for kind, share in (
        ("touchStart", 0),
        ("touchMove", 0.1),
        ("touchMove", 0.5),
        ("touchMove", 1),
        ("touchEnd", None),
    ):
        touches = (
            [] if share is None else [{"x": box["x"] + 20 + 200 * share, "y": box["y"] + 500 - 400 * share}]
        )
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touches})
    report.cursor_mm()
    assert page.evaluate("scrollY") > top
    assert all(counts for _, counts, *_ in report.rows())


def test_the_table_keeps_what_was_typed_and_does_each_thing_once(open_report, folder, labels):
    report, page = open_report(folder, width=1280)
    bladder, capsule, node = labels
    button = page.locator("#save").bounding_box()

    report.line(node).locator(".name").press_sequentially("Node")
    assert page.locator("#save").bounding_box() == button
    with page.expect_download() as download:
        page.click("#save")
    download.value.cancel()
    assert "Saved" not in page.inner_text("#messages")
    page.reload()
    expect(report.line(node).locator(".name")).to_have_value("Node")

    report.choose(bladder)
    page.keyboard.press("x")
    report.choose(node)
    page.click("#merge")
    report.choose(bladder)
    expect(page.locator("#prompt")).to_contain_text("Tick it first")
    report.choose(capsule)
    report.line(capsule).locator(".name").fill("Chain")
    report.box(capsule).uncheck()
    page.get_by_role("button", name="Unmerge").click()
    assert [row[1:3] for row in report.rows()] == [[False, ""], [False, ""], [False, "Node"]]

    page.click("#edits summary")
    page.locator("#edit-list button").first.dblclick()
    expect(page.locator("#edit-list li")).to_have_count(3)
    page.keyboard.press("Escape")
    expect(page.locator("#edit-list")).to_be_hidden()

    page.get_by_role("button", name="Max").click(click_count=2)
    assert [int(row[0]) for row in report.rows()] == [node, capsule, bladder]


def test_names_are_whole_and_paper_has_the_tumours_first(open_report, plain, labels, tmp_path):
    large, small, *others = plain.table
    table = (large, replace(small, name=LONG_NAME, flags=(TOO_SMALL,)), *others)
    replace(plain, table=table, anatomy=None).save(tmp_path / "out")
    report, page = open_report(tmp_path / "out")
    weights = report.line(small.label).locator("td.corrected")
    assert weights.evaluate_all("(all) => all.map((cell) => getComputedStyle(cell).fontWeight)") == [
        "400",
        "600",
    ]
    report.box(large.label).uncheck()

    for width, media in (1366, "screen"), (820, "screen"), (703, "print"):
        page.set_viewport_size({"width": width, "height": 768})
        page.emulate_media(media=media)
        name = report.line(small.label).locator(".name")
        assert name.evaluate("(field) => field.scrollHeight - field.clientHeight") <= 1
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    expect(page.locator("#rows tbody tr").last).to_have_attribute("data-label", str(large.label))


def test_a_replayed_reports_preview_is_what_the_next_replay_gives(open_report, replay, tmp_path):
    edits = (
        Edit("add", [(900, 0, 0)]),
        Edit("add", [FAINT]),
        Edit("exclude", [CAPSULE]),
        Edit("split", CAPSULE_ENDS),
        Edit("count", CAPSULE_ENDS[:1]),
        Edit("merge", [NODE, CAPSULE_ENDS[0]]),
        Edit("name", [NODE], "Chain"),
    )
    organ = petjoint.Image(ball(BLADDER, 24), AFFINE)
    replay(Edits(edits, in_order=True), exclude=organ).save(tmp_path / "out")
    report, page = open_report(tmp_path / "out")

    def check():
        replayed = replay(report.download(tmp_path / "edits.json"), exclude=organ)
        assert replayed.reviewed, replayed.warnings
        assert int(page.inner_text("#count")) == len(replayed.table)
        if (volume := page.inner_text("#total-volume")) != "–":
            assert float(volume) == pytest.approx(replayed.totals["volume_ml"], rel=0.05)
        named = "#rows tbody tr:has(:checked:enabled) .name"
        names = page.eval_on_selector_all(named, "(fields) => fields.map((field) => field.value)")
        assert set(names) == {row.name for row in replayed.table}

    for text in "add", "split", "merge":
        report.remove(text)
        check()
        page.click("#undo")
    random = np.random.default_rng(int(os.environ.get("SEED", 0)))
    for _ in range(3):
        for _ in range(4):
            report.edit_at_random(random)
        check()


def test_the_served_page_its_files_and_a_fresh_replay_agree(open_report, folder, replay):
    random = np.random.default_rng(int(os.environ.get("SEED", 0)))
    with serving(folder) as address:
        report, page = open_report(address, webgl=True)
        report.add(EMPTY)
        assert "nothing stands out" in report.answered()
        for edit, count in (
            (report.add, 4),
            (report.split_capsule, 5),
            (page.locator("#undo").click, 4),
            (report.cut_capsule, 5),
        ):
            edit()
            assert report.answered() == "Saved."
            assert len([volume for *_, volume in report.rows() if volume > 0]) == count
        assert value_at(replay(folder / "edits.json").denoised, report.cursor_mm()) == pytest.approx(
            float(page.inner_text("#value-denoised")), rel=0.006
        )
        for _ in range(10):
            report.edit_at_random(random)
            report.answered()
        assert not replay(folder / "edits.json").reviewed
        page.locator("#chosen-title").click()
        page.keyboard.press("c")
        assert report.answered() == "Confirmed."
        shown = sorted((int(label), *others) for label, *others in report.rows())

    replayed = replay(folder / "edits.json")
    rows = sorted([*replayed.table, *replayed.excluded], key=lambda row: row.label)
    assert shown == [(row.label, not row.excluded, row.name, row.volume_ml) for row in rows]
    assert replayed.reviewed
    replayed.save(folder.parent / "fresh")
    for name in "lesions.csv", "lesions.nii.gz", "corrected.nii.gz":
        assert (folder / name).read_bytes() == (folder.parent / "fresh" / name).read_bytes()
    assert 'id="anatomy"' in (folder / "report.html").read_text(encoding="utf-8")


def test_two_tabs_a_full_disk_and_a_stopped_server_lose_no_edit(open_report, folder, labels, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    bladder, capsule, node = labels
    with serving(folder) as address:
        (first, page), (second, _) = open_report(address), open_report(address)
        first.box(bladder).uncheck()
        assert first.answered() == "Saved."
        second.line(node).locator(".name").fill("Node")
        assert "another tab" in second.answered()
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", full)
            first.box(capsule).uncheck()
            assert first.answered().startswith("Not saved. No space")
        expect(page.locator("#next")).to_contain_text("another tab")
    assert [row["name"] for row in read_rows(folder / "lesions.csv")] == ["Node"]

    first.box(capsule).check()
    assert "not running" in first.answered()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the edits").click()
    rescued = json.loads(download.value.path().read_text())
    assert [edit["action"] for edit in rescued["edits"]] == ["exclude", "name", "exclude", "count"]


def test_one_key_confirms_a_scan_of_a_cohort_and_opens_the_next(open_report, command, tmp_path):
    for name, scale in ("A", 0), ("B", 0.01):
        petjoint.write(replace(make_scan(), data=make_scan().data + scale), tmp_path / f"{name}.nii")
    out = tmp_path / "cohort"
    assert command("batch", *tmp_path.glob("*.nii"), "-o", out, "--fwhm", FWHM_MM, "--processes", 1)[0] == 0

    with serving(out) as address:
        report, page = open_report(address + "A/report.html")
        page.context.unroute_all()
        page.keyboard.press("x")
        report.answered()
        volume_ml = float(page.inner_text("#total-volume"))
        page.keyboard.press("c")
        expect(page.locator("h1")).to_have_text("B")
        page.get_by_role("link", name="All scans").click()
        expect(page.locator("h2 a")).to_have_text(["B", "A"])

    rows = {row["scan"]: row for row in read_rows(out / "scans.csv")}
    assert [rows[name]["reviewed"] for name in "AB"] == ["True", "False"]
    assert float(rows["A"]["volume_ml"]) == pytest.approx(volume_ml, rel=1e-3)
