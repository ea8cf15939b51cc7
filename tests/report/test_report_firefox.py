"""The pages in Firefox. Debian's build takes Marionette, and has WebGL only with a display."""

import subprocess

import pytest
from compare_scene import first, followup
from marionette_driver import By, Wait
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette
from review_scene import CAPSULE, FWHM_MM, make_scan, read_rows, row_at

import petjoint
from petjoint.server.serving import serving

NAME = "Left external iliac node, 2nd from below"
PATIENCE_S = 90


@pytest.fixture
def firefox(program, tmp_path, monkeypatch):
    arguments = [program("Xvfb"), "-displayfd", "1", "-screen", "0", "1400x1000x24"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as display:
        try:
            monkeypatch.setenv("DISPLAY", f":{display.stdout.readline().strip()}")
            browser = Marionette(
                bin=program("firefox-esr"),
                port=0,
                workspace=tmp_path,
                gecko_log=str(tmp_path),
                prefs={"webgl.force-enabled": True},
            )
            try:
                browser.start_session()
                browser.timeout.implicit = PATIENCE_S
                yield browser
            finally:
                browser.cleanup()
                browser.instance.profile = None
        finally:
            display.terminate()


def test_a_lesion_is_named_cut_by_touch_and_confirmed(firefox, tmp_path):
    def find(selector):
        return firefox.find_element(By.CSS_SELECTOR, selector)

    def wait_for(message):
        Wait(firefox, PATIENCE_S).until(lambda _: find("#next").text == message)

    result = petjoint.run(make_scan(), FWHM_MM)
    result.save(tmp_path / "P01")
    line = f'tr[data-label="{row_at(result.table, CAPSULE).label}"]'
    with serving(tmp_path / "P01") as address:
        firefox.set_window_rect(width=1366, height=900)
        firefox.navigate(address)
        assert find("[data-viewer]").get_attribute("data-viewer") == "ready"
        find(f"{line} b").click()
        find(f"{line} .name").send_keys(NAME)
        wait_for("Saved.")

        # The whole body fits the axial plane, and the capsule is right of its middle and below.
        find("#zoom").send_keys(Keys.HOME)
        find("#cut").click()
        area = find("#marks").rect
        x, y = area["x"] + area["width"] / 2 + 0.07 * area["height"], area["y"] + area["height"] / 4
        finger = firefox.actions.sequence("pointer", "finger", {"pointerType": "touch"})
        finger.pointer_move(int(x), int(y)).pointer_down()
        finger.pointer_move(int(x), int(y + area["height"] / 5)).pointer_up().perform()
        find(f"tbody tr:nth-child({len(result.table) + 1})")
        wait_for("Saved.")

        for width in 1366, 820:
            firefox.set_window_rect(width=width, height=900)
            name, page = find(f"{line} .name"), find("html")
            assert name.get_property("scrollHeight") <= name.get_property("clientHeight") + 1
            assert page.get_property("scrollWidth") <= width
        find("#save").click()
        wait_for("Confirmed.")

    rows = read_rows(tmp_path / "P01" / "lesions.csv")
    assert [row["name"] for row in rows if "split in review" in row["flags"]] == [NAME, NAME]


def test_a_comparison_fits_a_narrow_window_on_one_scale_and_gives_a_reference(firefox, tmp_path):
    petjoint.compare(first(), followup("same")).save(tmp_path / "out")
    firefox.set_window_rect(width=820, height=900)
    firefox.navigate((tmp_path / "out" / "compare.html").as_uri())
    assert firefox.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    before, after = (each.rect for each in firefox.find_elements(By.CSS_SELECTOR, ".scans svg"))
    assert after["width"] / before["width"] == pytest.approx(80 * 4.2 / (72 * 4), rel=0.02)

    firefox.execute_script("document.querySelector('details').open = true")
    firefox.find_element(By.ID, "slice").click()
    option, position = firefox.find_element(By.ID, "option").text.split()
    assert option == "--liver"
    assert [float(value) for value in position.split(",")] == pytest.approx((0, 0, 0), abs=3)
