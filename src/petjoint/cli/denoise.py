from pathlib import Path

from petjoint.cli.options import OutputFile, Scan, Threads
from petjoint.cli.reading import Reading, read_scan
from petjoint.cli.terminal import print_notes, progress
from petjoint.model.settings import Settings


def denoise(
    scan: Scan,
    /,
    *,
    output: OutputFile,
    anatomy: Path | None = None,
    denoising: float = Settings.denoising,
    threads: Threads = None,
    reading: Reading = None,
) -> None:
    """
    Parameters
    ----------
    anatomy
        A CT or MR image, aligned with the scan, whose tissue borders guide the averaging.
    denoising
        Its strength, as in `petjoint run`.
    """
    import petjoint
    from petjoint.kernels.threads import thread_pool
    from petjoint.workflow.write import check_output

    check_output(output, inputs=[scan, anatomy])
    with progress(), thread_pool(threads):
        denoised = petjoint.denoise(read_scan(scan, reading), anatomy=anatomy, denoising=denoising)
        petjoint.write(denoised, output)
    print_notes(denoised.notes)
    print(f"Wrote {output}.")
