"""A damaged file gives a scan or one clear refusal."""

import os

import nibabel
import numpy as np
import pytest
from dicom_series import ACTIVITY, AFFINE, TRACER, enhanced, save, slices
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag
from test_formats import BIDS, INTERFILE, nifti

import petjoint
from petjoint import Image, PetjointError

EXAMPLES = int(os.environ.get("PETJOINT_FUZZ_EXAMPLES", 25))
KINDS = (
    "a.nii",
    "a.nii.gz",
    "a.hdr",
    "a.nrrd",
    "a.mha",
    "scan.h33",
    "bids.json",
    "classic/0.dcm",
    "enhanced/0.dcm",
)
ODD_VALUES = [b"", b"0 ", b"-1", b"1e400 ", b"1e30", b"nan ", b"abc ", b"1\\2 ", b"99999999", b"\xff\xfe"]
damage = st.tuples(
    st.none() | st.floats(0, 1), st.lists(st.tuples(st.integers(0, 1599), st.integers(0, 255)), max_size=4)
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("damaged")
    for name in ("a.nii", "a.nii.gz", "a.nrrd", "a.mha"):
        petjoint.write(Image(ACTIVITY, AFFINE, "SUVbw"), folder / name)

    nibabel.AnalyzeImage(ACTIVITY, AFFINE).to_filename(folder / "a.hdr")
    (folder / "scan.h33").write_text(INTERFILE)
    (folder / "scan.i33").write_bytes(ACTIVITY.astype(">f4").tobytes())
    nifti(folder / "bids.nii", sidecar=BIDS)
    save(slices(), folder / "classic")
    save(enhanced(slices()), folder / "enhanced")
    return folder


def assert_scan_or_refusal(path):
    try:
        scan = petjoint.read(path)
    except PetjointError as refusal:
        assert "\n" not in str(refusal)
        assert str(refusal).endswith(".")
    else:
        assert scan.data.dtype == np.float32
        assert (scan.spacing_mm > 0).all()


def assert_survives(path, kept_share, changes):
    whole = path.read_bytes()
    content = bytearray(whole)
    for position, byte in changes:
        content[position % len(content)] = byte
    path.write_bytes(content if kept_share is None else content[: int(kept_share * len(content))])
    try:
        assert_scan_or_refusal(path.with_suffix(".nii") if path.suffix == ".json" else path)
    finally:
        path.write_bytes(whole)


@pytest.mark.parametrize("name", KINDS)
@settings(max_examples=EXAMPLES)
@given(damage=damage)
def test_truncated_or_altered_bytes(folder, name, damage):
    assert_survives(folder / name, *damage)


@settings(max_examples=EXAMPLES)
@given(damage=damage)
def test_truncated_or_altered_ecat(shared_data, folder, damage):
    (folder / "a.v").write_bytes((shared_data / "formats" / "tinypet.v").read_bytes())
    assert_survives(folder / "a.v", *damage)


def test_ecat_directory_that_loops_is_refused(shared_data, tmp_path):
    content = bytearray((shared_data / "formats" / "tinypet.v").read_bytes())
    content[516:520] = content[1028:1032] = (3).to_bytes(4, "big")
    (tmp_path / "a.v").write_bytes(content)
    with pytest.raises(PetjointError, match="list of frames"):
        petjoint.read(tmp_path / "a.v")


def with_raw_value(series, keyword, value):
    for dataset in series:
        holder = dataset.RadiopharmaceuticalInformationSequence[0] if keyword in TRACER else dataset
        holder[keyword] = RawDataElement(Tag(keyword), holder[keyword].VR, len(value), value, 0, False, True)
        # Saving then copies the raw bytes, where it would otherwise refuse them.
        holder.set_original_encoding(False, True, "iso8859")
    return series


TEXT_KEYWORDS = [each.keyword for each in slices()[0].iterall() if each.VR in ("DS", "IS", "CS", "TM", "DA")]


@settings(max_examples=2 * EXAMPLES)
@given(keyword=st.sampled_from(TEXT_KEYWORDS), value=st.sampled_from(ODD_VALUES))
def test_odd_value_in_any_attribute(folder, keyword, value):
    assert_scan_or_refusal(save(with_raw_value(slices(), keyword, value), folder / "odd"))


@pytest.mark.parametrize(
    "keyword", ["PatientWeight", "RadionuclideTotalDose", "RadiopharmaceuticalStartTime"]
)
def test_unreadable_suv_input_leaves_the_scan_usable(tmp_path, keyword):
    scan = petjoint.read(save(with_raw_value(slices(), keyword, b"70,5"), tmp_path))
    assert scan.unit == "Bq/mL"
    assert keyword in scan.notes[0]
