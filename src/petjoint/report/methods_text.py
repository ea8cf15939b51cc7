"""The paragraph that a paper's methods can take as it is."""

from importlib.metadata import version

from petjoint.model.earl import STANDARDS
from petjoint.model.result import Result
from petjoint.model.settings import Settings
from petjoint.model.units import Unit
from petjoint.model.wording import applicable

_UNITS = {
    Unit.SUV: "SUV by body weight",
    Unit.SUL: "SUV by lean body mass",
    Unit.PERCENT_ID_PER_G: "percent of the injected dose per gram",
    Unit.UNKNOWN: "the values of the image file",
}
_ORIGINS = {"phantom": ", measured on a NEMA image quality phantom", "estimated": ", estimated from the scan"}


def methods_text(result: Result) -> str:
    """Only what was done in this run."""
    facts, regions = result.scan.acquisition, result.given.regions
    widths = [f"{width:.1f}" for width in result.psf.fwhm_mm]
    fwhm = widths[0] if len(set(widths)) == 1 else " × ".join(widths)
    frames = ", ".join(map(str, facts.get("summed_frames", ())))
    organs = "from a given organ map" if regions.get("organs") else "automatically"
    left_normal = any(row.reason.startswith("normal uptake") for row in result.excluded)
    harmonised = ""
    if standard := facts.get("earl_standard"):
        harmonised = (
            f", after a Gaussian filter of {facts['earl_filter_mm']:g} mm to meet {STANDARDS[standard]}"
        )
    settings = ", ".join(
        f"{name} = {value}"
        for name, value in vars(result.settings).items()
        if value != getattr(Settings, name)
    )
    sentences = {
        f"PET images were analysed with petjoint {version('petjoint')}, which builds on the joint "
        "segmentation, denoising and partial volume correction of Xu et al. "
        "(Medical Image Analysis 46, 2018).": True,
        f"Uptake was expressed as {_UNITS.get(Unit(result.scan.unit), result.scan.unit)}.": True,
        f"Frames {frames} were averaged.": frames,
        f"The scanner's resolution was modelled as a Gaussian of {fwhm} mm FWHM"
        f"{_ORIGINS.get(result.psf.origin, '')}.": True,
        "Lesions were the outlines that had been drawn beforehand.": regions.get("outlines"),
        "Lesions were found automatically, and their boundaries were fitted through that model.": not (
            regions.get("outlines")
        ),
        f"Normal uptake was recognised {organs} and left out.": left_normal,
        "Only uptake within given regions was counted.": regions.get("within"),
        "Uptake in given regions was left out.": regions.get("exclude"),
        "The lesions were reviewed." if result.reviewed else "The lesions were not reviewed.": True,
        "Mean and total uptake were corrected for partial volume, and are given with 95% intervals.": True,
        f"The maximum, the peak (in a {facts.get('peak_ml', 1):.2g} mL sphere) and the volumes by threshold "
        f"were measured on the uncorrected image{harmonised}.": True,
        f"Settings other than the defaults were {settings}.": settings,
    }
    return " ".join(applicable(sentences))
