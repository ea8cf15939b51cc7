"""Starting and stopping the review's server."""

import secrets
import threading
import time
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cheroot.wsgi import Server

from petjoint.server.app import Shelf, review_app


@contextmanager
def serving(folder: Path) -> Iterator[str]:
    """Serve a folder on a free port of this machine alone, and give the address."""
    shelf, token = Shelf(folder.expanduser().resolve()), secrets.token_hex(16)
    server = Server(("127.0.0.1", 0), review_app(shelf, token), numthreads=4)
    server.prepare()
    threading.Thread(target=server.serve, daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.bind_addr[1]}/{token}/"
    finally:
        server.stop()
        shelf.close()


def review(folder: str | Path, *, browser: bool = True) -> None:
    """Review a result or a cohort in the browser, until interrupted. Each edit is saved at once.

    Parameters
    ----------
    folder
        What `Result.save`, `batch` or their commands wrote.
    browser
        Whether to open the address, which is printed either way.

    Examples
    --------
    >>> warnings = petjoint.run("pet.nii.gz", fwhm_mm=7).save("result")
    >>> petjoint.review("result")  # doctest: +SKIP
    """
    with serving(Path(folder)) as address, suppress(KeyboardInterrupt):
        print(address, "Each edit is saved at once. Press Ctrl-C to stop.", sep="\n", flush=True)
        if browser:
            # A browser in the terminal would hold up the caller.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        # Windows cannot interrupt a wait that has no limit.
        while True:
            time.sleep(1)
