"""What a result folder keeps so that its run can be repeated from the folder alone."""

import json
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from petjoint.io.guards import parsing
from petjoint.io.images.formats import read_image_file
from petjoint.io.results.edits import parse_edits
from petjoint.io.results.stored import read_run_record
from petjoint.io.user_tables import read_rows
from petjoint.lesions.edits.locating import heart_of
from petjoint.model.edits import IN_EXCLUDED, OUTSIDE
from petjoint.model.errors import PetjointError
from petjoint.model.given import Given
from petjoint.model.image import Image
from petjoint.model.patch import Patch, box_start
from petjoint.model.psf import Psf
from petjoint.model.region import Region
from petjoint.model.settings import Settings

FORMAT_VERSION = 1
_FILE = ".petjoint-given.npz"


def write_given(given: Given, scan: Image, folder: Path) -> None:
    def name(option: str, region: Region) -> str:
        """Only one that a table can show, since it may be that of a file named after the patient."""
        is_shown = option != "exclude" and (option != "within" or len(given.regions[option]) > 1)
        return region.name if is_shown and not region.is_empty else ""

    regions = [(option, region) for option, own in given.regions.items() for region in own]
    record = {
        "format_version": FORMAT_VERSION,
        # NIfTI rounds it to single precision.
        "affine": scan.affine.tolist(),
        # Any filter for harmonisation has been chosen already, and is among the scan's facts.
        "psf": given.psf and replace(given.psf, earl_filters=()).as_record(),
        "edits": given.edits and given.edits.as_record(),
        "notes": given.notes,
        "regions": [
            (option, each.label, name(option, each), box_start(each.fractions.box).tolist())
            for option, each in regions
        ],
    }
    values = [region.fractions.values for _, region in regions]
    np.savez_compressed(folder / _FILE, *values, record=np.frombuffer(json.dumps(record).encode(), np.uint8))


def read_given(folder: Path) -> tuple[Image, Settings, Given, dict[str, Any]]:
    """The scan of a result, what its run was given, and the content of run.json."""
    stored = read_image_file(folder / "scan.nii.gz")
    with parsing(folder / "run.json"):
        run = read_run_record(folder)
        known = {field.name for field in fields(Settings)}
        settings = Settings(**{name: value for name, value in run["settings"].items() if name in known})
        scan = Image(stored.data, stored.affine, run["unit"], acquisition=run["acquisition"])
        if not (folder / _FILE).exists():
            return scan, settings, _inferred(folder, run, scan.canonical()), run
    with parsing(folder / _FILE), np.load(folder / _FILE) as arrays:
        record = json.loads(arrays["record"].tobytes())
        if record["format_version"] != FORMAT_VERSION:
            raise PetjointError(f"{folder} was written by a newer petjoint. Upgrade petjoint.")
        regions: dict[str, tuple[Region, ...]] = {}
        for index, (option, label, name, start) in enumerate(record["regions"]):
            region = Region(label, name, Patch.at(start, arrays[f"arr_{index}"]))
            regions[option] = (*regions.get(option, ()), region)
        given = Given(
            psf=record["psf"] and Psf.from_record(record["psf"]),
            edits=record["edits"] and parse_edits(json.dumps(record["edits"]).encode(), folder / _FILE),
            regions=regions,
            notes=tuple(record["notes"]),
        )
        return replace(scan, affine=np.array(record["affine"])), settings, given, run


def _inferred(folder: Path, run: dict[str, Any], scan: Image) -> Given:
    """Release 0.1.0 kept neither the regions nor the lesions that a review saw, but its files show both."""

    def masks(name: str) -> dict[int, Patch]:
        labels = read_image_file(folder / f"{name}.nii.gz").canonical().data
        boxes = enumerate(ndimage.find_objects(labels), 1)
        return {label: Patch(box, labels[box] == label) for label, box in boxes if box}

    edits, regions = None, {}
    if run["edits"] or run["reviewed"]:
        kept_mm = [
            apply_affine(scan.affine, heart_of(mask, scan.data)).tolist()
            for mask in masks("lesions").values()
        ]
        review = {
            "format_version": 1,
            "edits": run["edits"],
            "kept_mm": kept_mm,
            "confirmed": run["reviewed"],
        }
        edits = parse_edits(json.dumps(review).encode(), folder / "run.json")
    if (folder / "excluded.csv").exists():
        rows = read_rows(folder / "excluded.csv", ("label", "flags"))
        labels = [
            row.whole("label")
            for row in rows
            if OUTSIDE in row.text("flags") or IN_EXCLUDED in row.text("flags")
        ]
        regions["exclude"] = tuple(
            Region(label, "", mask) for label, mask in masks("excluded").items() if label in labels
        )
    psf = Psf.from_record(run)
    # What the method and the review remark on is said anew.
    notes = tuple(
        note for note in run["warnings"] if not any(word in note for word in ("FWHM", "edit", "review"))
    )
    return Given(psf=None if psf.origin == "estimated" else psf, edits=edits, regions=regions, notes=notes)
