"""How much memory and how many CPUs the scans of a local batch get."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from petjoint.cohort.job import Job
from petjoint.io.images.scan_files import count_voxels
from petjoint.model.errors import PetjointError

# A run's peak is at most 12 times its float32 image, plus this much for the process itself.
_BYTES_PER_VOXEL = 12 * 4
_PROCESS_BYTES = 400_000_000
_CGROUPS = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Resources:
    """`processes` and `threads` are what the user asked for, if anything."""

    memory_bytes: int
    cpus: int
    processes: int | None = None
    threads: int | None = None

    @property
    def most_processes(self) -> int:
        return self.processes or max(self.cpus // (self.threads or 1), 1)

    def threads_for(self, needed_bytes: int, unfinished: int) -> int:
        """The CPUs are shared among as many scans of this size as can run at once."""
        at_once = max(min(self.most_processes, self.memory_bytes // needed_bytes, unfinished), 1)
        return self.threads or max(self.cpus // at_once, 1)


def needed_bytes(job: Job) -> int:
    voxels = job.voxels or 0
    # A scan whose header cannot be read will fail at once.
    with suppress(PetjointError, OSError):
        voxels = voxels or count_voxels(job.path)
    return _PROCESS_BYTES + _BYTES_PER_VOXEL * voxels


def available_bytes() -> int:
    """psutil sees the whole machine, of which a container or a SLURM job may use only a part."""
    limits = [psutil.virtual_memory().available]
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            own = Path(line.split(":", 2)[2].lstrip("/"))
            for group in (own, *own.parents):
                for file in (
                    _CGROUPS / group / "memory.max",
                    _CGROUPS / "memory" / group / "memory.limit_in_bytes",
                ):
                    with suppress(OSError, ValueError):
                        limits.append(int(file.read_text()))
    return min(limits)
