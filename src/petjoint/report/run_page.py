"""report.html: the viewer, the lesion table and the review. `petjoint review` serves the same page."""

import hashlib
import json
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
from markupsafe import Markup

from petjoint.lesions.estimates import TOO_SMALL
from petjoint.lesions.unfitted import NOT_FITTED
from petjoint.measures.thresholds import THRESHOLD_COLUMNS
from petjoint.model.edits import FLAGS, FORMAT_VERSION
from petjoint.model.result import Lesion, Result, table_totals
from petjoint.report.display_unit import DisplayUnit
from petjoint.report.landmarks import find_landmarks
from petjoint.report.page import render_page
from petjoint.report.run_stills import run_stills
from petjoint.report.underlay import UNDERLAY_BYTES, pack_underlay
from petjoint.report.volumes import VOLUMES, Shown, pack_volumes
from petjoint.restoration.body import BODY_SHARE

LARGEST_BYTES = 15_000_000
_ID_DIGITS = 8
_VIEWER_BYTES, _LESION_BYTES, _LEAST_VOLUME_BYTES = 2_500_000, 4_500, 1_000_000
# The window first ends within these multiples of typical tissue: at about SUV 5 in a patient.
_WINDOW_LEVELS = 3, 8
_THRESHOLDS = {
    "suv2.5": "SUV 2.5",
    "suv4": "SUV 4",
    "41max": "41% of max",
    "a50p": "A50P (midway from background to peak)",
    "mv2": "MV2 (2 of these 4 agree)",
    "mv3": "MV3 (3 agree)",
}


class RunPage:
    """A page with a `cohort_id` bears it, and links back to the index. Any other has the scan's checksum."""

    def __init__(self, result: Result, cohort_id: str = "") -> None:
        self.result, self.in_cohort = result, bool(cohort_id)
        checksum = result.provenance.get("checksums", {}).get("scan", "")
        self.scan_id = cohort_id or f"Scan {checksum[:_ID_DIGITS]}".strip()
        self.shown = shown = Shown.of(result)
        self.unit = unit = DisplayUnit.of(result.scan.unit, shown.level)
        self.counted = [unit.converted(lesion) for lesion in result.table]
        self.lesions = [*self.counted, *map(unit.converted, result.excluded)]
        self.landmarks = find_landmarks(shown, self.lesions, result.psf.mean_fwhm_mm, unit.size)
        highest = 1.1 * shown.images["corrected"].data.max()
        self.top = float(f"{np.clip(highest, *np.multiply(_WINDOW_LEVELS, shown.level)) / unit.size:.2g}")

    def html(self, served: dict[str, Any] | None = None) -> str:
        """The whole page. If a server sends it, `served` has what its script needs to know of that."""
        anatomy = self.result.anatomy
        room = LARGEST_BYTES - _VIEWER_BYTES - _LESION_BYTES * len(self.lesions) - len(self.stills)
        room = max(room - (UNDERLAY_BYTES if anatomy else 0), _LEAST_VOLUME_BYTES)
        volumes = pack_volumes(self.shown, np.inf if served else room)
        return self._render(
            "run.html",
            packed=volumes.pop("packed"),
            underlay=pack_underlay(anatomy, volumes) if anatomy else None,
            data=self._data(volumes, served),
            stills=Markup(self.stills),
        )

    def update(self, served: dict[str, Any], *, with_images: bool) -> dict[str, Any]:
        """What an open page needs after an edit."""
        volumes = pack_volumes(self.shown, np.inf, VOLUMES[1:] if with_images else ("labels",))
        packed = volumes.pop("packed")
        return {
            "html": self._render("run_update.html"),
            "report": self._data(volumes, served),
            "packed": packed,
        }

    @cached_property
    def stills(self) -> str:
        return run_stills(self.result, self.shown, self.unit, self.counted, self.landmarks, self.top)

    @cached_property
    def key(self) -> str:
        """Tells this report from others, among the edits that a browser keeps."""
        return hashlib.sha256(json.dumps([self.scan_id, self._review]).encode()).hexdigest()[:16]

    @cached_property
    def _review(self) -> dict[str, Any]:
        return {
            "reviewed": self.result.reviewed,
            "lesions": [self._lesion_data(lesion) for lesion in self.lesions],
            "edits": [
                {"edit": each.edit.as_record(), "pieces": [asdict(piece) for piece in each.pieces if piece]}
                for each in self.result.edits
                if each.applied
            ],
        }

    def _render(self, template: str, **context: Any) -> str:
        totals = table_totals(self.counted)
        return render_page(template, **vars(self) | context, totals=totals, too_small=TOO_SMALL)

    def _data(self, volumes: dict[str, Any], served: dict[str, Any] | None) -> dict[str, Any]:
        level = self.shown.level / self.unit.size
        return {
            "format_version": FORMAT_VERSION,
            "key": self.key,
            "served": served,
            "unit": self.unit.name,
            "top": self.top,
            "fwhm_mm": self.result.psf.mean_fwhm_mm,
            "voxel_ml": self.result.scan.voxel_ml,
            "volumes": {**volumes, "level": level, "air": BODY_SHARE * level},
            **self._review,
        }

    def _lesion_data(self, lesion: Lesion) -> dict[str, Any]:
        return {
            **{
                key: getattr(lesion, key)
                for key in ("label", "name", "reason", "volume_ml", "tlg", "total_corrected")
            },
            "is_background": NOT_FITTED in lesion.flags,
            "added": FLAGS["add"] in lesion.flags,
            "thresholds": [
                [title, getattr(lesion, THRESHOLD_COLUMNS[key])] for key, title in _THRESHOLDS.items()
            ],
            **vars(self.landmarks[lesion.label]),
        }
