"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A here-document, or a line with its continuations.
STATEMENT = r"^.*<<(\w+)\n(?:.*\n)*?\1\n|^(?:.*\\\n)*.+\n"


def examples(page):
    return re.findall(
        r"^```(sh|python)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL
    )


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in examples(page):
        if language == "python":
            exec(code, names)
            continue
        for statement in re.finditer(STATEMENT, code, re.MULTILINE):
            line = statement[0]
            # No shell is called, since a fresh machine need not have one.
            if written := re.fullmatch(r"cat > (\S+) <<(\w+)\n(.*)\2\n", line, re.DOTALL):
                Path(written[1]).write_text(written[3], encoding="utf-8")
                continue
            program, *arguments = shlex.split(line.replace("\\\n", " "), comments=True)
            assert program == "petjoint", line
            status, _, messages = command(*arguments)
            assert status == 0, f"{line}{messages}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
