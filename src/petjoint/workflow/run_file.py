"""From a scan's path to its result folder."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from petjoint.io.fwhm import read_fwhm
from petjoint.io.results.earlier import Rerun
from petjoint.io.results.edits import read_edits
from petjoint.io.results.folders import check_folder, check_inputs_stay, output_folder
from petjoint.kernels.threads import thread_pool
from petjoint.model.psf import Psf
from petjoint.model.result import Result
from petjoint.model.run_options import RunOptions
from petjoint.workflow.prepare import refuse_mask
from petjoint.workflow.read import read_pet
from petjoint.workflow.run import run
from petjoint.workflow.save import write_files

# Every other field of `RunOptions` goes to the keyword of `run` that has its name.
_HANDLED_HERE = ("fwhm", "dicom", "overwrite", "threads", "reading", "settings")


def run_file(
    path: Path,
    folder: Path,
    options: RunOptions,
    *,
    among: Sequence[Path] = (),
    psf: Psf | None = None,
    is_own: bool = False,
    cohort_id: str = "",
) -> Result:
    """Read the scan, run on it and save the result. The quickest checks come first.

    With `is_own` the caller knows the folder to be this scan's, though the scan may have changed, and users'
    files may lie there. `psf` applies if the options give no FWHM.
    """
    # A result's scan.nii.gz is written again as it was.
    check_inputs_stay(folder, [] if path.name == "scan.nii.gz" else [path])
    # The report's own edits file is often saved beside it.
    check_folder(folder, "run", overwrite=options.overwrite, shared=is_own, beside=options.edits)
    if options.fwhm is not None:
        read_fwhm(options.fwhm)
    if options.edits is not None:
        read_edits(options.edits)
    with thread_pool(options.threads):
        scan = read_pet(path, options.reading, among)
        refuse_mask(scan.data, path)
        if not scan.is_dynamic:
            # With its voxels in the working layout, the run needs no second copy of them.
            scan = replace(scan, data=scan.from_canonical(scan.canonical().data))
        rerun = Rerun(scan, has_edits=options.edits is not None)
        if not (options.overwrite or is_own):
            rerun.check(folder)
        if options.dicom:
            from petjoint.io.export.folder import check_dicom_source

            check_dicom_source(scan)
        passed = {name: value for name, value in vars(options).items() if name not in _HANDLED_HERE}
        result = run(scan, options.fwhm or psf, **passed, **asdict(options.settings))
        del scan
        with output_folder(
            folder,
            "run",
            overwrite=options.overwrite,
            shared=is_own,
            beside=options.edits,
            check_earlier=None if is_own else rerun.check,
        ) as staging:
            rerun.save(staging)
            warnings = write_files(result, staging, dicom=options.dicom, cohort_id=cohort_id)
            return replace(result, warnings=warnings)
