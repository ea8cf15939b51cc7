from pathlib import Path
from typing import Annotated

from cyclopts import Parameter


def review(
    folder: Annotated[Path, Parameter(help="A folder that run or batch wrote.")],
    /,
    *,
    no_browser: Annotated[bool, Parameter(help="Only print the address.")] = False,
) -> None:
    from petjoint.server.serving import review as serve

    serve(folder, browser=not no_browser)
