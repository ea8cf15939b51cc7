"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter

from petjoint.model.earl import Standard
from petjoint.model.reading import ReadOptions
from petjoint.model.run_options import RunOptions
from petjoint.model.settings import Settings

# The fields of these become options of whichever command takes one.
Parameter(name="*")(RunOptions)
Parameter(name="*", group=Group("Reading the scan", sort_key=1))(ReadOptions)
Parameter(name="*")(Settings)


def _refine(holder: type, names: str, parameter: Parameter) -> None:
    """cyclopts takes a field's settings only from its annotation, and the model must not import cyclopts."""
    for name in names.split():
        holder.__annotations__[name] = Annotated[holder.__annotations__[name], parameter]


_refine(RunOptions, "within exclude", Parameter(show_default=False))
_refine(
    Settings,
    "segmenter max_step stop_dice max_iterations",
    Parameter(group=Group("Options that few need", sort_key=9)),
)

Scan = Annotated[Path, Parameter(name="INPUT", help="A PET scan: a DICOM folder or file, or an image file.")]
OutputFile = Annotated[Path, Parameter(name=["--output", "-o"], help="The file to write.")]
OutputFolder = Annotated[Path, Parameter(name=["--output", "-o"], help="The folder to write.")]
Overwrite = Annotated[bool, Parameter(help="Write into a folder even if it holds other files or results.")]
Threads = Annotated[int | None, Parameter(help="How many threads to use. By default, one for each CPU.")]
FwhmText = Annotated[
    str | None,
    Parameter(
        name="--fwhm",
        allow_leading_hyphen=True,
        help="The scanner's resolution in mm: one width, X,Y,Z, or a phantom.json.",
    ),
]
Reference = Annotated[
    str | None,
    Parameter(
        help="Add the column suvr: the ratio to this region, a name or a label. Several, as 8,47, are pooled."
    ),
]
Merge = Annotated[
    tuple[str, ...],
    Parameter(
        show_default=False,
        help="Join regions first, as cerebellum=8,47 or cortex=1000-2035. May be repeated.",
    ),
]
Harmonise = Annotated[
    Standard | None, Parameter(help="Filter the scan to EARL 1 or 2 first. Needs --fwhm phantom.json.")
]
Calibration = Annotated[
    str | None, Parameter(name="--fwhm", help="For --harmonise, the phantom.json of this reconstruction.")
]
ForceCalibration = Annotated[
    bool, Parameter(help="Use it although it is of another scanner or reconstruction.")
]
