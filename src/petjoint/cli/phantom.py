import re

from petjoint.cli.options import OutputFolder, Overwrite, Scan, Threads
from petjoint.cli.reading import Reading, read_scan
from petjoint.cli.terminal import print_notes, progress
from petjoint.model.errors import PetjointError


def phantom(
    scan: Scan,
    /,
    *,
    output: OutputFolder,
    ratio: str | None = None,
    activity: float | None = None,
    overwrite: Overwrite = False,
    threads: Threads = None,
    reading: Reading = None,
) -> None:
    """
    Parameters
    ----------
    ratio
        The true concentration in the spheres over that in the background: 9.7, or 9.7:1. Recovery needs
        this or --activity; the resolution needs neither.
    activity
        The true concentration in the spheres, in the unit in which the scan is read (see --units).
    """
    import petjoint
    from petjoint.io.results.folders import check_folder, check_inputs_stay

    fill = None if ratio is None else _parse_ratio(ratio)
    check_folder(output, "phantom", overwrite=overwrite)
    check_inputs_stay(output, [scan])
    with progress():
        result = petjoint.phantom(read_scan(scan, reading), ratio=fill, activity=activity, threads=threads)
        result.save(output, overwrite=overwrite)
    print_notes(result.warnings)
    (x, _, z), (x_sd, _, z_sd) = result.psf.fwhm_mm, result.fwhm_sd_mm
    print(f"FWHM: {x:.2f} ± {x_sd:.2f} mm transaxial, {z:.2f} ± {z_sd:.2f} mm axial.")
    for standard, misses in (result.outside_earl or {}).items():
        print(f"{standard}: {12 - len(misses)} of 12 recoveries (max and mean) are within its bands.")
    for each in result.psf.earl_filters:
        print(
            each.verdict
            + (f" To apply it: --harmonise {each.standard}" if each.fwhm_mm and not each.misses else "")
        )
    print(f"Open {output / 'report.html'} for the plots. To use the result: --fwhm {output / 'phantom.json'}")


def _parse_ratio(text: str) -> float:
    try:
        return float(re.sub(r"[:/]\s*1\s*$", "", text).replace(",", "."))
    except ValueError:
        raise PetjointError(f"Cannot read the ratio {text!r}. Give it as 9.7 or as 9.7:1.") from None
