"""What belongs to one patient, but was given to several scans."""

from collections import Counter
from collections.abc import Sequence

from petjoint.cohort.job import Job
from petjoint.cohort.options import option_values
from petjoint.model.batch_options import BatchOptions
from petjoint.model.errors import PetjointError

# Another patient's would give wrong totals, with nothing to show it. `regions` may be a template's atlas.
_DRAWN = ("outlines", "organs")
_FILES = (*_DRAWN, "regions", "edits", "anatomy")
_FACTS = ("weight_kg", "height_cm", "sex", "dose_mbq", "injection_time")


def check_sharing(jobs: Sequence[Job], options: BatchOptions) -> list[str]:
    """Refuse drawn regions that reach several scans unasked, and give notes on the rest."""
    notes, given, own = [], option_values(options), [option_values(job.options) for job in jobs]
    for name in (*_FILES, *_FACTS):
        counts = Counter(values[name] for values in own if values[name])
        if name in _DRAWN and counts[given[name]] > 1:
            raise PetjointError(
                f"{counts[given[name]]} scans would get the same {name}. Give each its own, as --{name} "
                f"'{{folder}}/mask.nii.gz' or in a manifest. If they do share one, as reconstructions of one "
                "scan may, name it only in their rows of a manifest."
            )
        # Patients may well weigh the same, so a manifest's facts are taken as they are.
        count = sum(each for each in counts.values() if each > 1) if name in _FILES else counts[given[name]]
        if count > 1:
            notes.append(f"{count} scans were given the same {name}. A manifest can give each its own.")
    return notes
