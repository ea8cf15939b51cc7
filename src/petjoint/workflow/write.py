"""Saving an image."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from petjoint.io.images.formats import check_output_name, write_image_file
from petjoint.io.images.in_memory import as_image
from petjoint.io.results.folders import output_file
from petjoint.io.suv.sidecar import describe, encode, is_own, sidecar_path
from petjoint.kernels.threads import thread_pool
from petjoint.model.errors import PetjointError
from petjoint.model.image import AnyImage
from petjoint.workflow.region_choice import split_choice


def write(image: AnyImage, path: str | Path, *, sidecar: bool = False) -> None:
    """Save an image as .nii.gz, .nii, .nrrd or .mha. The file appears only once it is complete.

    Its header keeps the unit, frame times and acquisition, which `read` brings back. With `sidecar` they
    also go into a JSON file of PET-BIDS fields. One that petjoint wrote before is always brought up to date.

    Examples
    --------
    >>> petjoint.write(petjoint.read("pet.nii.gz"), "copy.nii.gz", sidecar=True)
    """
    image = as_image(image)
    path = Path(path).expanduser()
    check_output(path, sidecar=sidecar)
    beside = sidecar_path(path)
    with ExitStack() as files, thread_pool():
        if sidecar or is_own(beside):
            files.enter_context(output_file(beside)).write_text(encode(describe(image), indent=1) + "\n")
        write_image_file(image, files.enter_context(output_file(path)))


def check_output(path: Path, *, sidecar: bool = False, inputs: Iterable[object] = ()) -> None:
    """Refuse a name that `write` would refuse, or that of an input, before any time is spent."""
    check_output_name(path)
    files = [split_choice(source)[0].expanduser() for source in inputs if isinstance(source, str | Path)]
    if path.exists() and any(file.exists() and path.samefile(file) for file in files):
        raise PetjointError(f"{path} is an input, and would be lost. Choose another name for the output.")
    if sidecar and (beside := sidecar_path(path)).exists() and not is_own(beside):
        raise PetjointError(
            f"The sidecar would replace {beside}, which is not petjoint's. Choose another name."
        )
