"""Everything that decides a run on a file, in a form that can be sent to another process."""

from dataclasses import dataclass, field
from pathlib import Path

from petjoint.model.earl import Standard
from petjoint.model.reading import ReadOptions
from petjoint.model.settings import Settings


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """Options of a run.

    Attributes
    ----------
    fwhm
        The scanner's resolution in mm: one width, X,Y,Z, or a phantom.json. By default it is estimated.
    edits
        A review to replay: the .json file that the report saves.
    outlines
        Take these regions as the lesions, with their outlines and names: FILE, or FILE:NAME,NAME.
    within
        Count only the uptake in these regions: FILE, or FILE:NAME,NAME. May be repeated.
    exclude
        Leave out the uptake in these regions: FILE, or FILE:NAME,NAME. May be repeated.
    organs
        An organ map with names, such as TotalSegmentator's or MOOSE's: a file or a folder. By default the
        organs are found from the scan.
    anatomy
        A CT or MR image, aligned with the scan, to show under it in the report.
    frames
        The frames of a dynamic scan to find lesions on, such as 5-12,14. By default, all.
    force_calibration
        Use a phantom.json although it is of another scanner, reconstruction or voxel size.
    harmonise
        Take the uncorrected measures on the scan filtered to EARL 1 or 2. Needs --fwhm phantom.json.
    dicom
        Also write the images, lesions and measurements as DICOM, tied to the source study.
    overwrite
        Write into a folder even if it holds other files, a review or another scan's result.
    threads
        How many threads to use. By default, one for each CPU.
    """

    fwhm: str | None = None
    edits: Path | None = None
    outlines: str | None = None
    within: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    organs: str | None = None
    anatomy: Path | None = None
    frames: str | None = None
    force_calibration: bool = False
    harmonise: Standard | None = None
    dicom: bool = False
    overwrite: bool = False
    threads: int | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)
    settings: Settings = field(default_factory=Settings)
