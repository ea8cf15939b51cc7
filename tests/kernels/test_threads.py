import subprocess
import sys
import threading
import time

import pytest

from petjoint.kernels.threads import in_background, map_by_size, parallel_map, thread_pool


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_work_may_nest_and_takes_no_more_threads_than_asked_for(threads):
    used = set()

    def product(first, second):
        used.add(threading.get_ident())
        time.sleep(0.001)
        return first * second

    def table():
        return parallel_map(lambda i: parallel_map(lambda j: product(i, j), range(8), lambda j: j), range(8))

    with thread_pool(threads):
        later = in_background(table)
        assert table() == later() == [[i * j for j in range(8)] for i in range(8)]
    assert min(threads, 2) <= len(used) <= threads


def test_an_error_reaches_its_own_caller_and_drops_the_rest():
    begun = []

    def fail(item):
        begun.append(item)
        raise KeyError(item)

    with thread_pool(2):
        failed = in_background(lambda: parallel_map(fail, range(100)))
        assert parallel_map(abs, range(-3, 0)) == [3, 2, 1]
        with pytest.raises(KeyError):
            failed()
    assert len(begun) <= 2


def test_a_background_task_runs_once_and_outlives_its_pool():
    runs = []
    with thread_pool(1):
        later = in_background(lambda: runs.append(1) or 7)
    assert (later(), later(), runs) == (7, 7, [1])


def test_a_task_may_wait_for_one_in_the_background():
    def work():
        with thread_pool(3):
            later = in_background(lambda: parallel_map(time.sleep, [0.1, 0.4]))
            time.sleep(0.05)
            done.append(parallel_map(lambda task: task(), [lambda: time.sleep(0.2), later]))

    done, thread = [], threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join(10)
    assert done == [[None, [None, None]]]


def test_an_interrupt_ends_the_background_task_at_its_next_step():
    steps, has_begun = [], threading.Event()

    def work():
        for _ in range(200):
            has_begun.set()
            steps.append(parallel_map(time.sleep, [0.01, 0.01]))

    with pytest.raises(KeyboardInterrupt), thread_pool(2):
        in_background(work)
        has_begun.wait()
        raise KeyboardInterrupt
    assert len(steps) < 100


def test_small_and_large_items_keep_their_order():
    sizes = [5, 10**6, 7, 10**5, 3]
    with thread_pool(2):
        assert map_by_size(str, sizes, int) == list(map(str, sizes))


def test_a_cached_kernel_follows_a_change_in_one_that_it_calls(tmp_path):
    head = "from petjoint.kernels.compiling import kernel\n"
    (tmp_path / "outer.py").write_text(
        f"{head}from inner import value\n@kernel\ndef twice(): return 2 * value()"
    )
    for value in 1, 4:
        (tmp_path / "inner.py").write_text(f"{head}@kernel\ndef value(): return {value}")
        command = [sys.executable, "-B", "-c", "import outer; print(outer.twice())"]
        assert int(subprocess.check_output(command, cwd=tmp_path)) == 2 * value
