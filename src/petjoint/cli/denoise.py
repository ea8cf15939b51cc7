from pathlib import Path

from petjoint.cli.options import OutputFile, Scan, Threads
from petjoint.cli.reading import Reading, read_scan
from petjoint.cli.terminal import print_notes, progress


def denoise(
    scan: Scan,
    /,
    *,
    output: OutputFile,
    anatomy: Path | None = None,
    threads: Threads = None,
    reading: Reading = None,
) -> None:
    """
    Parameters
    ----------
    anatomy
        A CT or MR image, aligned with the scan, whose tissue borders guide the averaging.
    """
    import petjoint
    from petjoint.kernels.threads import thread_pool
    from petjoint.workflow.write import check_output

    check_output(output, inputs=[path for path in (scan, anatomy) if path])
    with progress(), thread_pool(threads):
        denoised = petjoint.denoise(read_scan(scan, reading), anatomy=anatomy)
        petjoint.write(denoised, output)
    print_notes(denoised.notes)
    print(f"Wrote {output}.")
