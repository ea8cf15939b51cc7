import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from petjoint.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_sessionstart(session):
    """Compile once, ahead of the workers."""
    if session.config.getoption("numprocesses", None):
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([sys.executable, "-m", "petjoint", "demo", "-o", folder], capture_output=True)


def absent(reason):
    """Skip for want of data or a program, except in CI, which must have them all."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        absent("the reference scans are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def program():
    return lambda name: shutil.which(name) or absent(f"{name} is not on PATH")


@pytest.fixture
def command(capsys):
    """Run the command line in this process, and return its exit status, output and messages."""

    def run(*arguments):
        status, refusal = 0, ""
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status, refusal = (1, stop.code) if isinstance(stop.code, str) else (stop.code or 0, "")
        printed = capsys.readouterr()
        return status, printed.out, printed.err + refusal

    return run
