from dataclasses import asdict

from petjoint.cli.options import Calibration, ForceCalibration, Harmonise, OutputFile, Scan
from petjoint.cli.reading import Reading, describe_scan
from petjoint.cli.terminal import print_notes, progress
from petjoint.model.reading import ReadOptions


def convert(
    scan: Scan,
    /,
    *,
    output: OutputFile,
    harmonise: Harmonise = None,
    fwhm: Calibration = None,
    force_calibration: ForceCalibration = False,
    reading: Reading = None,
) -> None:
    import petjoint

    with progress():
        image = petjoint.convert(
            scan,
            output,
            fwhm_mm=fwhm,
            harmonise=harmonise,
            force_calibration=force_calibration,
            **asdict(reading or ReadOptions()),
        )
    print_notes(image.notes)
    print(describe_scan(image))
    print(f"Wrote {output} and its sidecar.")
