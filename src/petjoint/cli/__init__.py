"""The command line: arguments, progress and messages.

A command's module imports the numerical code inside its function, so that help appears at once.
"""

import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from petjoint import __version__
from petjoint.cli.memory_limit import fit_memory_limit, memory_limit_mb
from petjoint.cli.startup import (
    collect_garbage_rarely,
    import_nibabel_alone,
    start_no_blas_threads,
    unwind_on_termination,
)
from petjoint.cli.terminal import INTERRUPTED
from petjoint.model.errors import PetjointError
from petjoint.model.wording import is_out_of_memory, system_failure

# Each is the function of that name in the module of that name.
COMMANDS = {
    "run": "Denoise, correct and outline a scan, and write its lesion table and report.",
    "review": "Review a result or a cohort in the browser, with each edit saved and measured at once.",
    "demo": "Simulate a phantom, run on it and print the result beside the truth.",
    "convert": "Convert a scan to NIfTI, NRRD or MetaImage with a sidecar, in SUV, SUL or Bq/mL.",
    "denoise": "Remove noise, leaving the resolution as it is.",
    "segment": "Write only a label map: the lesions, a usual threshold or the uptake classes.",
    "pvc": "Correct partial volume by a classic method, with your own regions.",
    "measure": "Measure volume and uptake in your own regions.",
    "phantom": "Measure resolution and recovery on a NEMA image quality phantom.",
    "simulate": "Simulate a scan with known truth.",
    "compare": "Follow the lesions of one subject through two or more runs.",
    "batch": "Run on many scans, locally or on a cluster.",
}


def build_app() -> App:
    app = App(
        name="petjoint",
        help="Joint segmentation, denoising and partial volume correction of PET scans. For research use.",
        help_format="plaintext",
        version=__version__,
        default_parameter=Parameter(negative=()),
    )
    for position, (name, summary) in enumerate(COMMANDS.items()):
        app.command(f"petjoint.cli.{name}:{name}", name=name, help=summary, sort_key=position)
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. A refusal is one line on standard error and exit status 1; bad usage gives 2."""
    try:
        command, bound, _ = build_app().parse_args(arguments, exit_on_error=False, print_error=False)
        if command.__name__ in COMMANDS:
            collect_garbage_rarely(is_brief=command.__name__ not in ("review", "batch"))
            start_no_blas_threads()
            fit_memory_limit()
            unwind_on_termination()
            import_nibabel_alone()
        command(*bound.args, **bound.kwargs)
    except CycloptsError as error:
        print(f"petjoint: {error} See --help.", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except PetjointError as error:
        sys.exit(f"petjoint: {error}")
    except Exception as error:
        # At the limit, a library fails to load or a thread to start, with errors that do not say why.
        could_be_memory = is_out_of_memory(error) or type(error) in (ImportError, RuntimeError)
        if could_be_memory and (limit_mb := memory_limit_mb()):
            sys.exit(
                f"petjoint: {str(error) or 'Out of memory'}. Memory is limited to {limit_mb} MB (ulimit -v): "
                "raise that, or crop the scan."
            )
        if reason := system_failure(error):
            sys.exit(f"petjoint: {reason}")
        raise
