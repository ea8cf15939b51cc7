from petjoint.cli.options import OutputFolder, Scan
from petjoint.cli.reading import describe_scan
from petjoint.cli.terminal import print_notes, progress
from petjoint.model.run_options import RunOptions
from petjoint.model.wording import counted

_MOST_REGIONS_SHOWN = 12


def run(
    scan: Scan,
    /,
    *,
    output: OutputFolder,
    options: RunOptions | None = None,
) -> None:
    from petjoint.workflow.run_file import run_file

    with progress():
        result = run_file(scan, output, options or RunOptions())
    # Only now, so that the page's libraries add nothing to the run's peak memory.
    from petjoint.report.page import number

    print_notes(result.warnings)
    print(describe_scan(result.scan))
    by_region = result.totals_by_region
    for title, totals in by_region.items() if len(by_region) <= _MOST_REGIONS_SHOWN else ():
        print(f"In region {title}: {counted(totals.count, 'lesion')}, {number(totals.volume_ml, 4)} mL.")
    count, volume = len(result.table), number(result.totals["volume_ml"], 4)
    found = f"Found {counted(count, 'lesion')}"
    if result.excluded:
        found += f", and excluded {len(result.excluded)}"
    if not count:
        print(f"{found}. See {output / 'report.html'}.")
    elif result.reviewed:
        print(f"{found}. The reviewed tumour volume is {volume} mL. See {output / 'report.html'}.")
    else:
        print(f"{found}. The {volume} mL may include normal uptake: review it in {output / 'report.html'}.")
