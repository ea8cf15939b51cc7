import re

import pytest


def test_demo_prints_corrected_values_nearer_the_truth_and_saves_the_run(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, printed, _ = command("demo")
    assert status == 0 and "Found 6 of 6 spheres, and 0 false" in printed
    rows = [re.findall(r"[\d.]+", line) for line in printed.splitlines() if re.match(r"\d+ mm", line)]
    assert [row[0] for row in rows] == ["37", "28", "22", "17", "13", "10"]
    for row in rows[:4]:
        _, measured, corrected, low, high, true, volume, _, _, true_volume = map(float, row)
        assert abs(corrected - true) < abs(measured - true) / 2 and low < corrected < high
        assert volume == pytest.approx(true_volume, rel=0.2)
    assert len((tmp_path / "petjoint-demo" / "lesions.csv").read_text().splitlines()) == 7
