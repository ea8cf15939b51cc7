from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from petjoint.cli.options import Merge, Reference, Scan, Threads
from petjoint.cli.reading import Reading, read_scan
from petjoint.cli.terminal import print_notes, progress
from petjoint.model.errors import PetjointError
from petjoint.model.pvc_settings import PvcSettings


def pvc(
    scan: Scan,
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    settings: Annotated[PvcSettings, Parameter(name="*", group="Method")],
    fwhm: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    regions: Path | None = None,
    reference: Reference = None,
    merge: Merge = (),
    threads: Threads = None,
    reading: Reading = None,
) -> None:
    """
    Parameters
    ----------
    output
        The image to write, with the regions' means in NAME_means.csv beside it; or a .csv for those alone.
    fwhm
        Required. The scanner's resolution in mm: one width, X,Y,Z, or a phantom.json.
    regions
        A label map, a 4D map with a volume for each region, an RTSTRUCT or a SEG. FILE:NAME,NAME picks
        some of its regions. Optional for rl and vc.
    """
    import petjoint
    from petjoint.workflow.pvc import check_pvc_output

    if fwhm is None:
        raise PetjointError("The scanner's resolution is needed. Give it with --fwhm.")
    check_pvc_output(output, has_regions=regions is not None, inputs=[scan, regions])
    with progress():
        corrected = petjoint.pvc(
            read_scan(scan, reading),
            regions,
            fwhm_mm=fwhm,
            reference=reference,
            merge=merge,
            threads=threads,
            **asdict(settings),
        )
        written = corrected.save(output)
    print_notes(corrected.notes)
    print(f"Wrote {' and '.join(map(str, written))}.")
