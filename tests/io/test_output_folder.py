"""An output folder is never half written, and nothing in it is lost."""

import errno
import itertools
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import SimpleITK
from small_scans import FWHM_MM, GRID, blurred

import petjoint
from petjoint import PetjointError
from petjoint.io.results.folders import output_file, output_folder


@pytest.fixture(scope="module")
def scan_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("données d'été") / "scan é.nii.gz"
    petjoint.write(petjoint.simulate("nema", voxel_mm=4).scan, path)
    return path


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_run_writes_every_file_and_replaces_only_its_own(scan_file, command, tmp_path):
    folder = tmp_path / "résultat 1"
    arguments = "run", scan_file, "--fwhm", "7", "-o", folder
    assert command(*arguments)[0] == 0
    images = {f"{name}.nii.gz" for name in ("denoised", "corrected", "classes", "lesions")}
    assert {path.name for path in folder.iterdir()} >= images | {"lesions.csv", "run.json", "report.html"}
    assert command(*arguments)[0] == 0

    (folder / "notes.txt").write_text("mine")
    before = contents(folder)
    status, _, message = command(*arguments)
    assert (status, "notes.txt" in message, contents(folder)) == (1, True, before)
    assert command(*arguments, "--overwrite")[0] == 0
    assert (folder / "notes.txt").read_text() == "mine"


def test_edits_may_live_in_the_result_folder(scan_file, command, tmp_path):
    (tmp_path / "edits.json").write_text('{"format_version": 1, "edits": []}')
    assert (
        command("run", scan_file, "--fwhm", "7", "-o", tmp_path, "--edits", tmp_path / "edits.json")[0] == 0
    )
    assert (tmp_path / "edits.json").exists()


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
@pytest.mark.parametrize("earlier", [True, False])
def test_a_failing_disk_leaves_things_as_they_were(scan_file, command, tmp_path, monkeypatch, code, earlier):
    arguments = "run", scan_file, "-o", tmp_path / "out", "--fwhm"
    if earlier:
        command(*arguments, "7")
    before = contents(tmp_path)

    def fail(*given):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("petjoint.workflow.save.write_given", fail)
    status, _, message = command(*arguments, "6")
    assert (status, contents(tmp_path)) == (1, before)
    assert f"{os.strerror(code)} ({tmp_path / 'out'})" in message


@pytest.mark.parametrize("output", [output_file, output_folder])
def test_a_failure_names_the_output_and_not_its_staging(tmp_path, output):
    with pytest.raises(PermissionError) as failure, output(tmp_path / "out") as staging:
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), str(staging))
    assert failure.value.filename == str(tmp_path / "out")


@pytest.mark.parametrize("place", ["workflow.run_file.run", "io.images.formats.read_nifti"])
@pytest.mark.parametrize("error", [MemoryError(), OSError(errno.ENOMEM, os.strerror(errno.ENOMEM))])
def test_a_lack_of_memory_is_one_line(scan_file, command, tmp_path, monkeypatch, place, error):
    monkeypatch.setattr(f"petjoint.{place}", Mock(side_effect=error))
    status, _, message = command("run", scan_file, "-o", tmp_path / "out")
    assert (status, message.startswith("petjoint: Out of memory.")) == (1, True)


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_while_writing_leaves_nothing(scan_file, tmp_path, stop):
    stall = "import time, petjoint.workflow.save as s; s.write_given = lambda *_: time.sleep(60)"
    stall += "; from petjoint.cli import main; main()"
    arguments = [sys.executable, "-c", stall, "run", scan_file, "--fwhm", "7", "-o", tmp_path / "out"]
    restore = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, preexec_fn=restore) as process:
        while process.poll() is None and not list(tmp_path.glob("*/run.json")):
            time.sleep(0.05)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]
    assert (process.returncode, list(tmp_path.iterdir())) == (128 + stop, [])


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
@pytest.mark.parametrize("failing", range(7))
def test_a_failure_while_files_are_swapped_restores_the_earlier_result(tmp_path, monkeypatch, error, failing):
    def write(*names):
        with output_folder(tmp_path) as staging:
            for name in names:
                (staging / name).parent.mkdir(exist_ok=True)
                (staging / name).write_text(str(names))

    def replace(source, target):
        if next(moves) == failing:
            raise error
        source.rename(target)

    write("a", "dicom/b", "c")
    before, moves = contents(tmp_path), itertools.count()
    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(error):
        write("a", "d")
    assert contents(tmp_path) == before


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_file_that_was_silently_cut_short_replaces_nothing(tmp_path, monkeypatch):
    path = tmp_path / "scan.nrrd"
    path.write_text("whole")
    monkeypatch.setattr("tempfile.TemporaryFile", lambda **_: Path("/dev/full").open("wb"))  # noqa: SIM115
    with pytest.raises(OSError, match=r"No space.*scan\.nrrd"), output_file(path) as staging:
        staging.write_text("who")
    assert contents(tmp_path) == {Path("scan.nrrd"): b"whole"}


def test_a_read_only_folder_is_refused_before_the_scan_is_read(command, tmp_path, monkeypatch):
    # Permissions would not stop root.
    monkeypatch.setattr(os, "access", lambda path, mode: path != tmp_path)
    assert f"{tmp_path} is read-only" in command("run", "absent.nii", "-o", tmp_path / "new/out")[2]


@pytest.mark.skipif(os.name == "nt", reason="needs a named pipe")
def test_a_pipe_is_not_replaced_by_a_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(PetjointError, match="pipe"), output_file(tmp_path / "pipe") as staging:
        staging.touch()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_memory_limit_that_libraries_cannot_load_in_is_refused(scan_file, tmp_path):
    import resource

    done = subprocess.run(
        [sys.executable, "-m", "petjoint", "run", scan_file, "-o", tmp_path],
        capture_output=True,
        timeout=100,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (400_000 * 1024,) * 2),
    )
    assert done.returncode == 1 and done.stderr.startswith(b"petjoint: Memory is limited to 409 MB")


def test_two_runs_into_one_folder_never_mix(tmp_path):
    def write(mark):
        with output_folder(tmp_path / "out") as staging:
            for name in "abcdef":
                (staging / name).write_text(str(mark))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(40)))
    assert len({(tmp_path / "out" / name).read_text() for name in "abcdef"}) == 1


@pytest.mark.skipif(os.name == "nt", reason="needs SIGKILL")
def test_a_rerun_clears_what_a_killed_run_left_but_not_a_live_one(tmp_path):
    (tmp_path / "again").mkdir()
    killed = """if True:
        import os, pathlib
        from petjoint.io.results.folders import output_file, output_folder
        new, again, one = map(pathlib.Path, ["new", "again", "one.nii"])
        with output_folder(new) as first, output_folder(again) as second, output_file(one) as third:
            for path in (first / "scan", second / "scan", third):
                path.touch()
            os.kill(os.getpid(), 9)
    """
    assert subprocess.run([sys.executable, "-c", killed], cwd=tmp_path).returncode == -9
    assert len([path for path in tmp_path.rglob(".petjoint-partial*") if path.suffix != ".lock"]) == 3
    for name in ("new", "again"):
        with output_folder(tmp_path / name) as live:
            with output_folder(tmp_path / name):
                pass
            assert live.exists()
    with output_file(tmp_path / "one.nii") as staging:
        staging.touch()
    assert not list(tmp_path.rglob(".petjoint-partial*"))


def test_a_file_is_no_output_folder(scan_file):
    with pytest.raises(PetjointError, match="is a file"), output_folder(scan_file):
        pass


@pytest.mark.parametrize("name", ["run", "phantom"])
def test_a_result_does_not_replace_its_own_input(tmp_path, command, name):
    with output_folder(tmp_path / "simulated") as staging:
        (staging / "pet.nii.gz").write_text("scan")
    status, _, message = command(name, tmp_path / "simulated/pet.nii.gz", "-o", tmp_path / "simulated")
    assert status == 1 and "would be lost" in message
    assert (tmp_path / "simulated/pet.nii.gz").read_text() == "scan"


def test_simpleitk_accepts_the_saved_mask_beside_a_scan_with_an_exact_position(tmp_path):
    grid = GRID.copy()
    grid[2, 3] = -1234.56789
    petjoint.write(petjoint.Image(blurred(), grid), tmp_path / "pet.mha")
    result = petjoint.run(tmp_path / "pet.mha", FWHM_MM)
    result.save(tmp_path / "out")
    scan, lesions = (SimpleITK.ReadImage(tmp_path / name) for name in ("pet.mha", "out/lesions.nrrd"))
    masked = SimpleITK.GetArrayFromImage(SimpleITK.Mask(scan, lesions > 0))
    assert np.array_equal(masked.T > 0, result.lesions.data > 0)
