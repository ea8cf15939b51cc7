import pytest
from cohorts import run_in_this_process

from petjoint.cohort import local


@pytest.fixture
def in_this_process(monkeypatch, tmp_path):
    monkeypatch.setattr(local, "run_locally", run_in_this_process)
    monkeypatch.chdir(tmp_path)
