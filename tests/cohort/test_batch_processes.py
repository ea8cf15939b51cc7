"""Batches on real processes, some of which are killed."""

import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from cohorts import run_in_this_process, statuses, table, write_cohort

import petjoint
from petjoint.cohort import local
from petjoint.cohort.cluster import run_on_cluster
from petjoint.cohort.job import Job
from petjoint.cohort.resources import Resources, needed_bytes
from petjoint.model.batch_options import BatchOptions

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the tests kill with SIGKILL")

IDS = ["scan-a", "scan-b", "scan-c", "scan-d"]
WHILE_WRITING = ".petjoint-partial report.html"
PATIENCE_S = 300
GB = 10**9


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("cohort"), IDS)


@pytest.fixture(scope="module")
def expected(manifest, tmp_path_factory):
    output = tmp_path_factory.mktemp("undisturbed")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(local, "run_locally", run_in_this_process)
        petjoint.batch(manifest, output)
    assert [row["scan"] for row in table(output / "lesions.csv")] == sorted(IDS * 2)
    return (output / "lesions.csv").read_text()


@pytest.fixture
def start(tmp_path):
    """Start `python -m`, with the hooks that the keywords set. Its messages go to its `log`."""
    search = [Path(__file__).parents[1] / "process_hooks", Path(petjoint.__file__).parents[1]]
    base = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, search)), "HOOK_NOTES": str(tmp_path)}

    def start(*arguments, **hooks):
        log = tmp_path / f"{len(list(tmp_path.glob('*.log')))}.log"
        environment = base | {f"HOOK_{name.upper()}": value for name, value in hooks.items()}
        command = [sys.executable, "-m", *map(str, arguments)]
        with log.open("w") as file:
            process = subprocess.Popen(command, env=environment, stdout=file, stderr=file, cwd=tmp_path)
        started.callback(process.wait)
        started.callback(process.kill)
        process.log = log
        return process

    with ExitStack() as started:
        yield start


def eventually(condition, patience_s=PATIENCE_S):
    deadline = time.monotonic() + patience_s
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


def has_ended(process_id):
    try:
        return psutil.Process(process_id).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_dask_gives_the_local_table_though_a_worker_is_killed(manifest, expected, start, tmp_path):
    # Dask serves HTTP even without a dashboard, and on every interface unless it is given an address.
    loopback = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    scheduler = start("distributed.cli.dask_scheduler", "--port", "0", *loopback)
    address = eventually(lambda: re.search(r"Scheduler at: +(\S+)\n", scheduler.log.read_text()))[1]
    worker = "distributed.cli.dask_worker", address, "--nthreads", "1", "--no-nanny", *loopback
    worker += "--local-directory", tmp_path / "dask"
    doomed, survivor = start(*worker, kill_at=WHILE_WRITING), start(*worker)
    eventually(lambda: all("Registered to" in each.log.read_text() for each in (doomed, survivor)))

    batch = start("petjoint", "batch", manifest, "-o", "out", "--scheduler", address)

    assert batch.wait(PATIENCE_S) == 0, batch.log.read_text()
    assert doomed.poll() == -9
    assert (tmp_path / "out" / "lesions.csv").read_text() == expected
    sockets = set((tmp_path / "sockets").read_text().splitlines())
    assert sockets - {"socket.bind ::1"} == {"socket.bind 127.0.0.1", "socket.connect 127.0.0.1"}
    for process in (scheduler, survivor):
        assert {each.laddr.ip for each in psutil.Process(process.pid).net_connections()} == {"127.0.0.1"}


def test_dask_lets_go_of_a_scan_that_is_done(tmp_path):
    """A result that is held is computed again when its worker dies."""
    from distributed import LocalCluster

    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    loopback |= {"worker_dashboard_address": "127.0.0.1:0", "local_directory": tmp_path}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **loopback) as cluster:
        tasks = [SimpleNamespace(run=abs), SimpleNamespace(run=float)]
        with closing(run_on_cluster(tasks, cluster.scheduler_address, 1)) as finishing:
            next(finishing)
            eventually(lambda: len(cluster.scheduler.tasks) == 1, patience_s=20)


def test_a_killed_batch_loses_only_the_scan_in_progress(manifest, expected, start, tmp_path, monkeypatch):
    output = tmp_path / "out"
    # The folder is there already, so that the path of the half-written result names the scan.
    (output / "scan-c").mkdir(parents=True)
    command = "petjoint", "batch", manifest, "-o", output, "--processes", "1"

    assert start(*command, kill_at=f"scan-c/{WHILE_WRITING}", kill_parent="").wait(PATIENCE_S) == -9
    eventually(lambda: has_ended(int((tmp_path / "killed").read_text())))
    assert statuses(output)["scan-c"] == "waiting"
    assert list(output.rglob(".petjoint-partial-*"))

    monkeypatch.setattr(local, "run_locally", run_in_this_process)
    assert [scan.reused for scan in petjoint.batch(manifest, output).scans] == [True, True, False, False]
    assert (output / "lesions.csv").read_text() == expected
    assert not list(output.rglob(".petjoint-partial-*"))


def test_a_scan_whose_process_dies_is_tried_again(manifest, expected, start, tmp_path):
    command = "petjoint", "batch", manifest, "-o", "out", "--processes", "2"
    batch = start(*command, kill_at="scan-b/pet.nii.gz", once="", worker_only="")

    assert batch.wait(PATIENCE_S) == 0, batch.log.read_text()
    assert (tmp_path / "killed").exists()
    assert (tmp_path / "out" / "lesions.csv").read_text() == expected


def test_a_scan_that_always_kills_its_process_fails_alone(manifest, expected, start, tmp_path):
    command = "petjoint", "batch", manifest, "-o", "out", "--processes", "2"
    batch = start(*command, kill_at="scan-b/pet.nii.gz", worker_only="")

    assert batch.wait(PATIENCE_S) == 1
    assert "Failed: scan-b: Its process died twice" in batch.log.read_text()
    assert "Traceback" not in batch.log.read_text()
    others = [line for line in expected.splitlines() if not line.startswith("scan-b")]
    assert (tmp_path / "out" / "lesions.csv").read_text().splitlines() == others


@pytest.mark.parametrize(
    ("resources", "needed_gb", "unfinished", "threads"),
    [
        (Resources(64 * GB, 16), 1, 100, 1),
        (Resources(14 * GB, 16), 6, 100, 8),
        (Resources(4 * GB, 16), 6, 100, 16),
        (Resources(64 * GB, 16), 1, 2, 8),
        (Resources(64 * GB, 16, processes=4), 1, 100, 4),
        (Resources(64 * GB, 16, threads=3), 1, 100, 3),
    ],
)
def test_cpus_are_shared_among_the_scans_that_fit(resources, needed_gb, unfinished, threads):
    assert resources.threads_for(needed_gb * GB, unfinished) == threads


def test_no_more_scans_run_at_once_than_fit_in_memory(monkeypatch):
    from concurrent.futures import ThreadPoolExecutor

    class Pool(ThreadPoolExecutor):
        def shutdown(self, kill_workers=False):
            super().shutdown()

    class Sleeper:
        def __init__(self, voxels):
            self.job = Job(id="x", path=Path(), shown_path="", options=BatchOptions(), voxels=voxels)

        def run(self, threads):
            running.append(self)
            together.append([needed_bytes(each.job) for each in running])
            time.sleep(0.05)
            running.remove(self)

    running, together = [], []
    monkeypatch.setattr(local, "_start_process", Pool)
    tasks = [Sleeper(voxels) for voxels in [10**6] * 5 + [10**8] + [10**6] * 5]

    assert len(list(local.run_locally(tasks, Resources(GB, 8)))) == 11
    assert max(map(len, together)) == 2
    assert [needs for needs in together if sum(needs) > GB] == [[12 * 4 * 10**8 + 400 * 10**6]]
