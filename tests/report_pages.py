"""Working the run's report in a browser, as a reviewer would."""

import numpy as np
from playwright.sync_api import expect
from review_scene import AFFINE, CAPSULE_ENDS, FAINT

CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-gpu-compositing",
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
]
PATIENCE_MS = 60_000
WITHOUT_WEBGL = """
const getContext = HTMLCanvasElement.prototype.getContext;
HTMLCanvasElement.prototype.getContext = function (kind, options) {
  return kind.startsWith("webgl") ? null : getContext.call(this, kind, options);
};"""
DRAWN = "new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)))"


class Report:
    def __init__(self, page):
        self.page = page
        self._axial = None

    def line(self, number):
        return self.page.locator("#rows tbody tr", has=self.page.locator(f'b:text-is("{number}")'))

    def box(self, number):
        return self.line(number).get_by_role("checkbox")

    def choose(self, number):
        self.line(number).locator("b").click()

    def rows(self):
        """Each line's number, whether it counts, its name, and its volume if it has one."""
        return self.page.eval_on_selector_all(
            "#rows tbody tr",
            """(lines) => lines.map(({ cells }) => [cells[1].textContent, cells[0].firstChild.checked,
                cells[2].querySelector(".name").value, +cells[3].dataset.value])""",
        )

    def remove(self, text):
        self.page.click("#edits summary")
        self.page.locator("#edit-list li", has_text=text).first.get_by_role("button").click()
        self.page.keyboard.press("Escape")

    def download(self, path):
        with self.page.expect_download() as download:
            self.page.click("#save")
        assert self.page.inner_text("#next code") == f"--edits {download.value.suggested_filename}"
        download.value.save_as(path)
        return path

    def answered(self):
        """The server's word on the last edit."""
        expect(self.page.locator("#next")).not_to_contain_text("…")
        return self.page.inner_text("#next")

    def cursor_mm(self):
        self.page.evaluate(DRAWN)
        text = self.page.inner_text("#position")
        return np.array(text.removeprefix("RAS").removesuffix("mm").split(","), float)

    def wheel(self, step_px, times):
        """Over the axial plane."""
        turn = """(canvas, [deltaY, times]) => {
            while (times--) canvas.dispatchEvent(new WheelEvent("wheel", { deltaY }));
        }"""
        self.page.eval_on_selector("#marks", turn, [step_px, times])

    def pixels_of(self, *points_mm):
        """Scroll the axial plane to the points' slice, and give their pixels. Two clicks give its scale."""
        page = self.page
        page.fill("#zoom", "0")
        page.locator("#marks").scroll_into_view_if_needed()
        box = page.locator("#marks").bounding_box()
        middle = np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 4])
        if self._axial is None:
            self._axial = []
            for offset in (-100, 100):
                page.mouse.click(*(middle + offset))
                self._axial.append(self.cursor_mm()[:2])
        first, second = self._axial
        # Further right and down on the screen is towards the patient's left and back.
        assert (second < first).all()
        slices = round((points_mm[0][2] - self.cursor_mm()[2]) / AFFINE[2, 2])
        self.wheel(100 * int(np.sign(slices)), abs(slices))
        assert abs(self.cursor_mm()[2] - points_mm[0][2]) < 2
        return [middle - 100 + 200 * (point[:2] - first) / (second - first) for point in points_mm]

    def add(self, point_mm=FAINT):
        [pixel] = self.pixels_of(point_mm)
        self.page.click("#add")
        self.page.mouse.click(*pixel)

    def begin_on_capsule(self, button):
        pixels = self.pixels_of(*CAPSULE_ENDS, (-13, -2, 265), (-13, -38, 265))
        self.page.mouse.click(*pixels[0])
        self.page.click(button)
        return pixels

    def split_capsule(self):
        for pixel in self.begin_on_capsule("#split")[:2]:
            self.page.mouse.click(*pixel)
        self.page.click("#finish")

    def cut_capsule(self):
        self.drag(*self.begin_on_capsule("#cut")[2:])

    def drag(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=3)
        self.page.mouse.up()

    def edit_at_random(self, random):
        """One of the edits that need no viewer, on any line that allows it."""
        page = self.page
        numbers = page.locator("#rows tbody tr:has(input:enabled) b").all_inner_texts()
        number, other = random.choice(numbers, 2)
        action = random.choice(["tick", "name", "merge", "unmerge", "grow", "shrink", "undo", "remove"])
        self.choose(number)
        if action == "tick":
            self.box(number).click()
        elif action == "name":
            self.line(number).locator(".name").fill(random.choice(["Node", "=Côlon", ""]))
        elif action == "remove" and page.locator("#edit-list li").count():
            self.remove(random.choice(page.locator("#edit-list li").all_text_contents()))
        elif action == "unmerge" and page.inner_text("#split") == "Unmerge":
            page.click("#split")
        elif action in ("merge", "grow", "shrink", "undo") and page.is_enabled(f"#{action}"):
            page.click(f"#{action}")
            if action == "merge":
                self.choose(other)
                page.keyboard.press("Escape")
