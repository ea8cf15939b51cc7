"""One result folder under review. Its edits file is the truth, and everything else follows from that."""

import logging
import math
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from filelock import FileLock

from petjoint.cohort.ledger import is_cohort
from petjoint.cohort.refresh import refresh_cohort
from petjoint.cohort.reviews import review_choice
from petjoint.io.checksums import file_checksum
from petjoint.io.results.edits import read_edits, write_edits
from petjoint.io.results.given import read_given
from petjoint.joint import Steps
from petjoint.kernels.threads import thread_pool
from petjoint.model.edits import RESHAPING, Edit, Edits
from petjoint.model.errors import PetjointError
from petjoint.model.wording import system_failure
from petjoint.report.run_page import RunPage
from petjoint.report.underlay import stored_underlay
from petjoint.server.rebasing import rebased
from petjoint.workflow.prepare import working_copy
from petjoint.workflow.provenance import with_edits
from petjoint.workflow.review_notes import cause_of_failure
from petjoint.workflow.save import save_again
from petjoint.workflow.solving import Case, Fitted

log = logging.getLogger(__name__)

# The files are written once the edits pause for this long.
_PAUSE_S = 3.0
_ELSEWHERE = (
    "This scan was also edited in another tab, and both sets of edits are kept. Look before you confirm."
)
_DIFFERS = (
    "These figures were computed anew and differ from the folder's. Your first edit replaces its files."
)
# What a folder may hold that cannot be made again from the folder alone.
_NOT_REPEATABLE = {"curves.csv": "the scan's frames", "dicom": "the source study"}


@dataclass(frozen=True, eq=False)
class _State:
    """`fit` names the images, which change only with the outlines."""

    edits: Edits | None
    page: RunPage
    fit: str


class Desk:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = threading.Lock()
        self._pause: threading.Timer | None = None
        self._preparing: threading.Thread | None = None
        self._checksum = ""
        self._written: Edits | None = None

    def prepare(self) -> None:
        """Start on the scan before it is asked for. A failure is told then."""

        def work() -> None:
            with suppress(PetjointError, OSError, MemoryError), self._held():
                self._current()

        self._preparing = threading.Thread(target=work)
        self._preparing.start()

    def html(self) -> str:
        with self._held():
            state = self._current()
            return state.page.html(self._served(state))

    def change(self, before: Edits, after: Edits, fit: str) -> dict[str, Any]:
        """Save and measure a page's change, and give what the page needs. It has the images of `fit`."""
        with self._held():
            earlier = self._current()
            current = tuple(each.edit for each in earlier.page.result.edits if each.applied)
            wanted, refusals = after, []
            if (edits := rebased(before.edits, after.edits, current)) != after.edits:
                wanted = Edits(
                    edits, earlier.edits.kept_mm if earlier.edits else None, confirmed=False, in_order=True
                )
                refusals += [_ELSEWHERE] if set(edits) - set(after.edits) else []
            state = self._saved(wanted, earlier)
            if failed := [
                each for each in state.page.result.edits if not (each.applied or each.edit in current)
            ]:
                refusals.append(f"Cannot {failed[0].edit.action} there: {cause_of_failure(failed[0])}.")
                state = self._saved(_without([each.edit for each in failed], wanted, earlier.edits), earlier)
            self._is_due, self._notice = True, ""
            self._write_after_pause()
            update = state.page.update(self._served(state), with_images=state.fit != fit)
            return {**update, "refusal": " ".join(refusals)}

    def write_files(self) -> RunPage:
        """Bring the result's files, and any cohort's, up to date with the edits."""
        with self._held():
            state = self._current()
            if (self._is_due or state.edits != self._written) and not self._missing():
                how = with_edits(self._provenance, self.folder / review_choice(self.folder)["review"])
                result = replace(state.page.result, provenance=how)
                save_again(result, self.folder, state.page.html())
                self._checksum = file_checksum(self.folder / "run.json")
                self._written, self._is_due = state.edits, True
                refresh_cohort(self.folder, result)
                self._is_due = False
            return state.page

    def close(self) -> None:
        """Write now what waits for a pause."""
        if self._preparing:
            self._preparing.join()
        if self._pause:
            self._pause.cancel()
            self._write_or_log()

    @contextmanager
    def _held(self) -> Iterator[None]:
        """Keeps out other requests and other servers, and notices if a run has replaced the result."""
        with self._lock, FileLock(self.folder / ".petjoint-review.lock"), thread_pool():
            if self._checksum != file_checksum(self.folder / "run.json"):
                self._open()
            yield

    def _open(self) -> None:
        scan, settings, given, record = read_given(self.folder)
        case = Case(scan, working_copy(scan), settings, Steps(), given)
        draft = case.draft()

        # Two, so that a refused or undone edit costs nothing more.
        @lru_cache(maxsize=2)
        def fitted(reshaping: tuple[Edit, ...]) -> tuple[Fitted, str]:
            return case.fit(draft, Edits(reshaping)), secrets.token_hex(8)

        self._fitted, self._anatomy = fitted, stored_underlay(self.folder / "report.html")
        self._provenance = record.get("provenance", {})
        self._state: _State | None = None
        self._written, self._is_due, self._notice = given.edits, False, ""
        saved = self._saved_review()
        if (
            saved
            and given.edits
            and saved.edits == given.edits.edits
            and saved.confirmed == record["reviewed"]
        ):
            self._written = saved
        state = self._current()
        volumes_ml = state.page.result.totals["volume_ml"] or 0, record["totals"]["volume_ml"]
        if state.edits == self._written and not math.isclose(*volumes_ml, rel_tol=1e-4):
            self._notice = _DIFFERS
        self._checksum = file_checksum(self.folder / "run.json")

    def _saved_review(self) -> Edits | None:
        name = review_choice(self.folder)["review"]
        return read_edits(self.folder / name) if name else None

    def _current(self) -> _State:
        return self._state_of(self._saved_review() or self._written)

    def _state_of(self, edits: Edits | None) -> _State:
        if not self._state or self._state.edits != edits:
            own = edits.edits if edits else ()
            fitted, fit = self._fitted(tuple(edit for edit in own if edit.action in RESHAPING))
            result = replace(fitted.result(edits), anatomy=self._anatomy, provenance=self._provenance)
            page = RunPage(result, self.folder.name if is_cohort(self.folder.parent) else "")
            self._state = _State(edits, page, fit)
        return self._state

    def _saved(self, edits: Edits, earlier: _State) -> _State:
        """The edits are on the disk before any time is spent on them, unless they cannot be measured."""
        write_edits(edits, self.folder / "edits.json")
        try:
            return self._state_of(edits)
        except Exception:
            write_edits(earlier.edits or Edits(confirmed=False), self.folder / "edits.json")
            raise

    def _missing(self) -> str:
        return next((what for name, what in _NOT_REPEATABLE.items() if (self.folder / name).exists()), "")

    def _served(self, state: _State) -> dict[str, Any]:
        lasting = self._missing() and (
            f"The result's files cannot follow without {self._missing()}: repeat your run with --edits "
            "edits.json, or your batch as it was."
        )
        return {"fit": state.fit, "notice": lasting or self._notice}

    def _write_after_pause(self) -> None:
        if self._pause:
            self._pause.cancel()
        self._pause = threading.Timer(_PAUSE_S, self._write_or_log)
        self._pause.start()

    def _write_or_log(self) -> None:
        """The tab may have been closed by now."""
        try:
            self.write_files()
        except (PetjointError, OSError) as error:
            cause = system_failure(error) or error
            log.warning(
                "The edits of %s are saved, but its other files are behind. %s", self.folder.name, cause
            )


def _without(failed: list[Edit], edits: Edits, earlier: Edits | None) -> Edits:
    """If nothing else has changed, the review stays as it was, confirmed or not."""
    rest = tuple(edit for edit in edits.edits if edit not in failed)
    if earlier and rest == earlier.edits:
        return earlier
    unmade_mm = {point for edit in failed if edit.action == "add" for point in edit.points_mm}
    kept_mm = edits.kept_mm and tuple(point for point in edits.kept_mm if point not in unmade_mm)
    return Edits(rest, kept_mm, confirmed=False, in_order=True)
