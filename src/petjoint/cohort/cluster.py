"""Running tasks on a Dask cluster, which moves those of a lost worker to another."""

import logging
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError
from functools import partial

from petjoint.cohort.outcome import ScanOutcome
from petjoint.cohort.task import Task
from petjoint.model.errors import PetjointError

_DIED = "Several workers died on it, probably for want of memory. Give each worker more."


def run_on_cluster(tasks: Sequence[Task], address: str, threads: int) -> Generator[ScanOutcome, None, None]:
    try:
        from distributed import Client, KilledWorker, as_completed
        from distributed.utils import silence_logging_cmgr
    except ImportError:
        raise PetjointError("A scheduler needs Dask. Install it: pip install distributed.") from None
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise PetjointError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Check that it runs, and give its "
            "address as tcp://HOST:PORT."
        ) from None
    try:
        futures = {client.submit(partial(task.run, threads), pure=False): task for task in tasks}
        for future in as_completed(futures, loop=client.loop):
            task = futures.pop(future)
            try:
                scan = future.result()
            except CancelledError:
                raise PetjointError(
                    f"The scheduler at {address} was lost. Run the batch again to go on."
                ) from None
            except Exception as cause:
                scan = task.failure(PetjointError(_DIED) if isinstance(cause, KilledWorker) else cause)
            # Dask computes a result that is still held again, when its worker dies.
            future.release()
            yield scan
    finally:
        # A client that has lost its scheduler logs a long traceback as it closes.
        with silence_logging_cmgr(logging.CRITICAL):
            client.close()
