"""The PET scans of a BIDS data set, and results as BIDS derivatives."""

import json
import os
import re
import shutil
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from petjoint.io.guards import parsing
from petjoint.io.results.folders import output_file, write_text
from petjoint.io.suv.conversion import UNITS
from petjoint.io.suv.sidecar import describe, encode, sidecar_path
from petjoint.model.errors import PetjointError
from petjoint.model.result import Result
from petjoint.model.units import Unit

DESCRIPTION = "dataset_description.json"
# The schema has no place for label maps under pet/, nor for the result folders and the tables.
_IGNORED = ("/*_pet/", "/*_pet/**", "/index*.html", "/*.csv", "*_dseg.*")
_IMAGES = {
    "denoised": "Denoised, at the scan's own resolution",
    "corrected": "Denoised and corrected for partial volume",
}


def is_bids(folder: Path) -> bool:
    return (folder / DESCRIPTION).is_file()


def find_pet_scans(root: Path) -> list[Path]:
    folders = [*root.glob("sub-*/pet"), *root.glob("sub-*/ses-*/pet")]
    scans = sorted(
        file
        for folder in folders
        for file in folder.iterdir()
        if re.fullmatch(r"sub-.*_pet\.nii(\.gz)?", file.name)
    )
    if not scans:
        raise PetjointError(f"The BIDS data set {root} has no sub-*/pet/*_pet.nii.gz. Check the path.")
    return scans


def inherited_units(scan: Path, root: Path) -> str | None:
    """The unit that a sidecar higher up gives the scan, by its name as an option, if its own has none."""
    parts = set(sidecar_path(scan).stem.split("_"))
    for folder in (root / above for above in scan.relative_to(root).parents):
        for sidecar in sorted(folder.glob("*pet.json"), key=lambda file: -len(file.name)):
            if set(sidecar.stem.split("_")) <= parts and (stated := _stated_units(sidecar)):
                names = [name for name, unit in UNITS.items() if unit == Unit.named(stated)]
                return names[0] if names and sidecar != sidecar_path(scan) else None
    return None


def _stated_units(sidecar: Path) -> str:
    with parsing(sidecar):
        return str(json.loads(sidecar.read_bytes()).get("Units") or "")


def check_derivatives_folder(output: Path) -> None:
    if is_bids(output):
        with parsing(output / DESCRIPTION):
            makers = json.loads((output / DESCRIPTION).read_bytes()).get("GeneratedBy") or [{}]
            if makers[0].get("Name") != "petjoint":
                raise PetjointError(f"{output} is another BIDS data set. Write to derivatives/petjoint.")


def write_description(output: Path, source: Path) -> None:
    description = {
        "Name": "petjoint",
        "BIDSVersion": "1.11.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "petjoint", "Version": version("petjoint")}],
        "DatasetLinks": {"source": _link(source, output)},
    }
    write_text(output / DESCRIPTION, encode(description, indent=1))
    write_text(output / ".bidsignore", "\n".join(_IGNORED))


def _link(source: Path, output: Path) -> str:
    if source.anchor != output.anchor:
        return source.as_uri()
    return Path(os.path.relpath(source, output)).as_posix()


def write_derivatives(result: Result, saved: Path, output: Path, source: Path) -> list[Path]:
    """Copy the images of the result folder `saved` to their BIDS names, and return what was written.

    `source` is the scan's path inside its data set.
    """
    entities, _, earlier = sidecar_path(source).stem.removesuffix("_pet").partition("_desc-")
    written = []

    def add(name: str, suffix: str, record: dict[str, Any]) -> Path:
        label = earlier + name.capitalize() if earlier else name
        image = output / source.parent / f"{entities}_desc-{label}_{suffix}.nii.gz"
        with output_file(image) as staging:
            shutil.copyfile(saved / f"{name}.nii.gz", staging)
        record |= {"Sources": [f"bids:source:{source.as_posix()}"]}
        write_text(sidecar_path(image), encode(record, indent=1))
        written.extend([image, sidecar_path(image)])
        return image

    for name, description in _IMAGES.items():
        record = {"Description": description, "SkullStripped": False, **describe(getattr(result, name))}
        add(name, "pet", record)
    labels = {
        "lesions": [(row.label, row.name or f"lesion {row.label}") for row in result.table],
        "classes": [(label, f"class {label}") for label in range(1, int(result.classes.data.max()) + 1)],
    }
    for name, names in labels.items():
        table = sidecar_path(add(name, "dseg", {})).with_suffix(".tsv")
        write_text(table, _lookup_table(names))
        written.append(table)
    return written


def _lookup_table(names: Iterable[tuple[int, str]]) -> str:
    # A name must not end its cell, open a quotation or start a spreadsheet's formula.
    rows = (f"{label}\t{' '.join(name.split()).lstrip('=+-@ ' + chr(34)) or 'n/a'}" for label, name in names)
    return "\n".join(["index\tname", *rows])
