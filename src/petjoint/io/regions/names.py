"""The names of the labels of a region image."""

import json
import re
from pathlib import Path

from petjoint.io.guards import parsing
from petjoint.io.regions.freesurfer import colour_table_names
from petjoint.io.user_tables import read_rows
from petjoint.model.errors import PetjointError

_BIDS_LEVELS = 4


def stem_of(path: Path) -> str:
    return re.sub(r"(\.seg)?\.\w+(\.gz)?$", "", path.name, flags=re.IGNORECASE)


def read_names(path: Path) -> dict[int, str]:
    """From a table beside the image or above it in a BIDS tree, or else from the image's own header."""
    if table := _find_table(path):
        return _table_names(table)
    if (table := path.with_name(f"{stem_of(path)}.ctab")).is_file():
        return colour_table_names(table)
    if stem_of(path).endswith("_probseg"):
        return _probability_names(path)
    model, is_moose, _ = path.name.partition("segmentation_")
    if is_moose and (table := path.with_name(f"{model}organ_indices.json")).is_file():
        return _moose_names(table)
    return _nifti_names(path) if path.name.lower().endswith((".nii", ".nii.gz")) else {}


def _find_table(path: Path) -> Path | None:
    stem = stem_of(path)
    if (beside := path.with_name(f"{stem}.tsv")).is_file():
        return beside
    if not stem.endswith("dseg"):
        return None
    # By BIDS inheritance, the nearest table whose entities are all the image's.
    for folder in path.absolute().parents[:_BIDS_LEVELS]:
        tables = [
            each for each in folder.glob("*dseg.tsv") if set(each.stem.split("_")) <= set(stem.split("_"))
        ]
        if tables:
            return max(tables, key=lambda table: len(table.name))
        if (folder / "dataset_description.json").exists():
            break
    return None


def _table_names(path: Path) -> dict[int, str]:
    names: dict[int, str] = {}
    for row in read_rows(path, ("index", "name")):
        index, name = row.whole("index"), "" if row.text("name") == "n/a" else row.text("name")
        if index is None:
            raise row.refusal("index", "a whole number")
        if names.setdefault(index, name) != name:
            raise PetjointError(f"{row.where} names index {index} a second time. Keep one.")
    return names


def _probability_names(path: Path) -> dict[int, str]:
    stem = stem_of(path)
    if label := re.search(r"label-([A-Za-z0-9]+)", stem):
        return {1: label[1]}
    sidecar = path.with_name(f"{stem}.json")
    try:
        listed = json.loads(sidecar.read_bytes()).get("LabelMap", []) if sidecar.is_file() else []
        return {number: str(name) for number, name in enumerate(listed, 1)}
    except (ValueError, AttributeError, TypeError):
        raise PetjointError(f"{sidecar} is not a JSON object with a LabelMap list. Correct it.") from None


def _moose_names(path: Path) -> dict[int, str]:
    with parsing(path):
        organs = json.loads(path.read_bytes())["organ_indices"]
        return {
            int(label): str(each["name"] if isinstance(each, dict) else each)
            for label, each in organs.items()
        }


def _nifti_names(path: Path) -> dict[int, str]:
    """The label table that Connectome Workbench and TotalSegmentator put in a header extension."""
    import nibabel

    extensions = getattr(nibabel.load(path).header, "extensions", [])
    text = b"".join(extension.content for extension in extensions).decode(errors="replace")
    labels = re.findall(r'<Label\s[^<>]*?Key="(\d+)"[^<>]*>(?:<!\[CDATA\[)?([^<>]*?)(?:\]\]>)?</Label>', text)
    return {int(key): name for key, name in labels}
