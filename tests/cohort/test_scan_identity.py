"""Each scan is counted once, under an id that can be read."""

import shutil
from pathlib import Path

import dicom_series
import pytest
from pydicom.fileset import FileSet

from petjoint.cohort.inputs import gather_jobs
from petjoint.model.batch_options import BatchOptions

pytestmark = pytest.mark.usefixtures("in_this_process")


def ids_of(*inputs):
    return [job.id for job in gather_jobs(map(Path, inputs), Path("out").absolute(), BatchOptions())[0]]


@pytest.mark.parametrize(
    ("paths", "ids"),
    [
        ("data/STS_001/PET_image.nii.gz data/STS_002/PET_image.nii.gz", "STS_001 STS_002"),
        ("data/STS_001/nifti/PET_image.nii.gz", "STS_001"),
        ("pet.nii", "pet"),
        ("P1/pre/pet.nii P1/post/pet.nii P2/pre/pet.nii", "P1_pre P1_post P2_pre"),
        ("P1/P1_pet.nii P2/P2_pet.nii", "P1 P2"),
        ("a.nii a.nrrd A.mha scans.csv.nii", "a a-2 A-3 scans.csv-2"),
    ],
)
def test_ids_are_the_parts_of_the_paths_that_differ(paths, ids):
    assert ids_of(*paths.split()) == ids.split()


def test_a_disc_holds_one_scan_however_it_is_given(tmp_path):
    disc = FileSet()
    for file in dicom_series.slices(StudyID="1", StudyTime="110000", AccessionNumber="1", InstanceNumber=int):
        disc.add(file)
    disc.write(tmp_path / "disc")
    first = next(path for path in sorted((tmp_path / "disc").rglob("IM*")))
    Path("listed.csv").write_text("path\ndisc\n")
    Path("named.csv").write_text("id,path\nmine,disc/DICOMDIR\n")
    assert len(ids_of("disc")) == len(ids_of("disc/DICOMDIR", first, first.parent, "listed.csv")) == 1
    assert ids_of("disc", "named.csv") == ["mine"]
    (tmp_path / "disc/DICOMDIR").rename(tmp_path / "disc/index.dcm")
    (tmp_path / "disc/damaged").write_bytes(bytes(128) + b"DICM")
    assert len(ids_of("disc")) == 1


def test_a_copy_of_a_series_is_left_out_but_not_another_scan_with_its_uids(tmp_path):
    dicom_series.save(dicom_series.slices(), tmp_path / "export/whole")
    shutil.copytree(tmp_path / "export/whole", tmp_path / "backup")
    dicom_series.save(dicom_series.slices()[:2], tmp_path / "export/key images")
    dicom_series.save(dicom_series.slices(dicom_series.ACTIVITY[::-1]), tmp_path / "export/other")
    assert ids_of("export", "backup") == ["other", "whole"]


def test_a_link_or_the_other_half_of_a_pair_is_the_same_scan(tmp_path):
    for name in ("one.hdr", "one.img", "two.nii"):
        Path(name).write_text(name)
    Path("link.nii").symlink_to("two.nii")
    assert ids_of("one.hdr", "one.img", "two.nii", "link.nii", tmp_path / "x/../two.nii") == ["one", "two"]
    assert ids_of("*", "../mistyped.nii") == ["link", "one", "mistyped"]
