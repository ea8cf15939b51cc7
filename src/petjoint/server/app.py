"""The review's addresses, and who may use them. Each starts with the token, so pages link as files do."""

import json
import secrets
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from flask import Flask, Response, abort, redirect, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from petjoint.cohort.ledger import is_cohort, read_ledger
from petjoint.cohort.refresh import review_order
from petjoint.io.results.edits import parse_edits, read_edits, saved_review
from petjoint.io.results.stored import is_result_folder
from petjoint.model.errors import PetjointError
from petjoint.model.wording import system_failure
from petjoint.server.desk import Desk

LARGEST_REQUEST_BYTES = 3 << 20
# Each open scan holds a dozen copies of its image.
_MOST_OPEN = 2
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Shelf:
    """The scans of a result's or a cohort's folder, of which the last few stay open."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.is_cohort = folder, is_cohort(folder)
        if not (read_ledger(folder).command == "run" if self.is_cohort else is_result_folder(folder)):
            raise PetjointError(
                f"{folder} holds no result of run. Give the folder of one, or of a batch of them."
            )
        self._open: dict[Path, Desk] = {}
        self._lock = threading.Lock()

    def desk(self, scan: str) -> Desk:
        folder = (self.folder / scan).resolve() if self.is_cohort else self.folder
        # A link in the cohort's folder may lead out of it.
        is_own = folder.parent == self.folder if self.is_cohort else scan == folder.name
        if not (is_own and (folder in self._open or is_result_folder(folder))):
            abort(404, "There is no such scan in this folder.")
        with self._lock:
            desk = self._open[folder] = self._open.pop(folder) if folder in self._open else Desk(folder)
            self.close(keep=_MOST_OPEN)
        return desk

    def next_after(self, scan: str) -> str | None:
        """The most doubtful other scan that is not confirmed."""
        others = (other for other in review_order(self.folder) if other != scan)
        return next((other for other in others if not _is_confirmed(self.folder / other)), None)

    def close(self, keep: int = 0) -> None:
        while len(self._open) > keep:
            self._open.pop(next(iter(self._open))).close()


def _is_confirmed(folder: Path) -> bool:
    """One whose files cannot follow its review is confirmed all the same."""
    try:
        if saved := saved_review(folder):
            return read_edits(saved).confirmed
        return bool(json.loads((folder / "run.json").read_bytes())["reviewed"])
    except (PetjointError, OSError, ValueError, KeyError):
        return False


def review_app(shelf: Shelf, token: str) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config.update(MAX_CONTENT_LENGTH=LARGEST_REQUEST_BYTES, TRUSTED_HOSTS=["127.0.0.1", "localhost"])

    @app.before_request
    def admit() -> None:
        if request.origin not in (None, f"http://{request.host}"):
            abort(403, "Only the review's own page may use this server.")
        if not secrets.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            abort(403, "Open the whole address that petjoint review printed.")

    @app.after_request
    def keep_private(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(HTTPException)
    @app.errorhandler(PetjointError)
    @app.errorhandler(OSError)
    @app.errorhandler(MemoryError)
    def refuse(error: Exception) -> Response:
        if isinstance(error, HTTPException):
            return Response(error.description, error.code, mimetype="text/plain")
        status = 400 if isinstance(error, PetjointError) else 507
        return Response(system_failure(error) or str(error), status, mimetype="text/plain")

    @app.get(f"/{token}/")
    @app.get(f"/{token}/index.html")
    @app.get(f"/{token}/index-<int:number>.html")
    def index(number: int | None = None) -> ResponseReturnValue:
        if not shelf.is_cohort:
            return redirect(f"/{token}/{quote(shelf.folder.name)}/report.html")
        path = shelf.folder / ("index.html" if number is None else f"index-{number}.html")
        return path.read_bytes() if path.is_file() and not path.is_symlink() else abort(404)

    @app.get(f"/{token}/<any(scans, lesions):table>.csv")
    def cohort_table(table: str) -> Response:
        path = shelf.folder / f"{table}.csv"
        return (
            Response(path.read_bytes(), mimetype="text/csv")
            if path.is_file() and not path.is_symlink()
            else abort(404)
        )

    @app.get(f"/{token}/<scan>/report.html")
    def report(scan: str) -> str:
        page = shelf.desk(scan).html()
        if shelf.is_cohort and (other := shelf.next_after(scan)):
            with suppress(HTTPException):
                shelf.desk(other).prepare()
        return page

    @app.post(f"/{token}/<scan>/edits")
    def edits(scan: str) -> dict[str, Any]:
        content = request.get_json()
        if not (
            isinstance(content, dict)
            and all(isinstance(content.get(key), str) for key in ("before", "after"))
        ):
            abort(400, 'Send the edits "before" and "after" the change.')
        before, after = (
            parse_edits(content[key].encode(errors="replace"), "The request") for key in ("before", "after")
        )
        return shelf.desk(scan).change(before, after, str(content.get("fit")))

    @app.post(f"/{token}/<scan>/files")
    def files(scan: str) -> dict[str, Any]:
        page, address = shelf.desk(scan).write_files(), None
        if shelf.is_cohort and page.result.reviewed:
            other = shelf.next_after(scan)
            address = f"../{quote(other)}/report.html" if other else "../index.html"
        return {"key": page.key, "stills": page.stills, "next": address}

    return app
