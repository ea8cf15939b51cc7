"""Set up a private environment in .venv, then run the demo or the tests.

python3 dev.py demo [options of petjoint demo]
python3 dev.py test [options of pytest]
"""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
TASKS = {
    "demo": (".", ["petjoint", "demo"]),
    "test": (".[test]", ["pytest", "--numprocesses=auto", "--maxprocesses=4"]),
}
WITHOUT_WHEELS = "On Python 3.14 or later, some libraries need a C++ compiler. Python 3.11 to 3.13 need none."


def install(requirement: str) -> bool:
    """A first attempt that fails leaves no environment, so that the next may use another Python."""
    is_new, installed = not ENVIRONMENT.exists(), False
    try:
        if not PYTHON.exists():
            print("Installing into .venv. Only the first run has to, and takes a minute longer.", flush=True)
            venv.create(ENVIRONMENT, with_pip=True)
        command = [PYTHON, "-m", "pip", "install", "--quiet", "--editable", requirement]
        installed = subprocess.call(command, cwd=ROOT) == 0
    finally:
        if is_new and not installed:
            shutil.rmtree(ENVIRONMENT, ignore_errors=True)
    return installed


def main() -> int:
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("petjoint needs Python 3.11 or later.")
    requirement, module = TASKS[sys.argv[1]]
    if not install(requirement):
        sys.exit(WITHOUT_WHEELS if sys.version_info >= (3, 14) else 1)
    return subprocess.call([PYTHON, "-m", *module, *sys.argv[2:]], cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main())
