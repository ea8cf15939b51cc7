"""What a batch does with each scan, beyond the options of a run."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from petjoint.model.errors import PetjointError
from petjoint.model.pvc_settings import PvcSettings
from petjoint.model.run_options import RunOptions

Command = Literal["run", "measure", "pvc"]


@dataclass(frozen=True, kw_only=True)
class BatchPvcSettings(PvcSettings):
    method: str = "gtm"


@dataclass(frozen=True, kw_only=True)
class BatchOptions(RunOptions):
    """Options of a batch.

    Attributes
    ----------
    command
        What to do with each scan.
    regions
        For measure and pvc: FILE, or FILE:NAME,NAME. In any option's path, {folder} stands for the folder
        that holds the scan, and {id} for its id.
    reference, merge
        For measure and pvc, as those commands take them.
    """

    command: Command = "run"
    regions: str | None = None
    reference: str | None = None
    merge: tuple[str, ...] = ()
    pvc: BatchPvcSettings = field(default_factory=BatchPvcSettings)

    def __post_init__(self) -> None:
        if self.command not in get_args(Command):
            raise PetjointError(f"command is {self.command!r}. It must be {' or '.join(get_args(Command))}.")
