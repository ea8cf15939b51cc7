"""Manifests as users type them and spreadsheets save them."""

import pytest

from petjoint import PetjointError
from petjoint.cohort.inputs import gather_jobs
from petjoint.io.fwhm import read_fwhm
from petjoint.model.batch_options import BatchOptions


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "cohort.csv").write_bytes(text.encode(encoding))
        return gather_jobs([tmp_path / "cohort.csv"], tmp_path / "out", BatchOptions(fwhm="5"))[0]

    return read


@pytest.mark.parametrize(
    "text",
    [
        "id,path,fwhm,weight_kg,sex,edits\nJörg 1,x/a.nii,6.5,70.5,F,x/e.json\nb,b.nii,,,,\n",
        "\ufeffid;path;fwhm;weight_kg;sex;edits\r\n"
        "Jörg 1;x\\a.nii;6,5;70,5;f;x\\e.json\r\nb;b.nii\r\n;;;\r\n",
        "Cohort\n\nID,Path,FWHM (mm),Weight (kg),Sex,Edits\n"
        'Jörg 1,x/a.nii,"6,5","70,500",F,x/e.json\nb,b.nii\n',
        "sep=\t\nnote: arm\tid\tpath\tfwhm\tweight-kg\tsex\tedits\t\n"
        "A\tJo\u0308rg\xa01\tx/a.nii\t6,5 6,5 6,5\t70.5\tF\tx/e.json\t\nB\tb\tb.nii\n",
    ],
)
def test_every_spelling_gives_the_same_jobs(read, tmp_path, text):
    first, second = read(text)
    assert (first.id, first.path) == ("Jörg 1", tmp_path / "x/a.nii")
    assert read_fwhm(first.options.fwhm).fwhm_mm == (6.5, 6.5, 6.5)
    assert (first.options.reading.weight_kg, first.options.reading.sex) == (70.5, "F")
    assert first.options.edits == tmp_path / "x/e.json"
    assert second.options == BatchOptions(fwhm="5")


def test_files_in_options_are_relative_to_the_manifest(read, tmp_path):
    (tmp_path / "phantom.json").write_text('{"fwhm_mm": [4, 4, 5]}')
    (job,) = read('path,fwhm,exclude,max_iterations\na.nii,phantom.json,"organs.nii:brain,heart | b.nii",3\n')
    assert read_fwhm(job.options.fwhm).fwhm_mm == (4, 4, 5)
    assert job.options.exclude == (f"{tmp_path}/organs.nii:brain,heart", f"{tmp_path}/b.nii")
    assert job.options.settings.max_iterations == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,fwmh\na.nii,6\n", "Line 1 .* unknown column 'fwmh'. Did you mean fwhm"),
        ("Title\npath,weight\na.nii\n", "Line 2 .* Did you mean weight_kg"),
        ("path,threads\na.nii,2\n", "unknown column 'threads'"),
        ("path,fwhm,FWHM (mm)\na.nii,6,7\n", "Line 1 .* fwhm twice"),
        ("path,fwhm,\na.nii,6,70\n", "Line 2 .* no known column"),
        ("path,,fwhm,\na.nii,70,6,\n", "Line 1 .* no name"),
        ("file,fwhm\na.nii,6\n", "no header with the columns path"),
        ("path,fwhm\n", "no rows"),
        ("path,fwhm\na.nii,6,5\n", "Line 2 .* more cells"),
        ("path,fwhm\n,6\n", "Line 2 .* path"),
        ("path,fwhm\na.nii,6\nb.nii,06. Mai\n", "Line 3 .* FWHM"),
        ("path,fwhm\na.nii,45783\n", "Line 2 .* makes no sense"),
        ("path,weight_kg\na.nii,#N/A\n", "Line 2 .* weight_kg"),
        ("path,weight_kg\na.nii,7000\n", "Line 2 .* weight_kg is 7000"),
        ("path;dose_mbq\na.nii;1.234\n", "Line 2 .* 1234 or 1.2340"),
        ("id,path\n../up,a.nii\n", "Line 2 .* id"),
        ("id,path\none,a.nii\n,b.nii\n", "Line 3 .* every row"),
        ("id,path\nlesions.csv,a.nii\n", "Line 2 .* a file's name"),
        ("id,path\nOne,a.nii\none,b.nii\n", "Line 3 .* line 2 .* share the folder"),
        ("id,path\none,a.nii\ntwo,b.nii\n#3,c.nii\n", "Line 4 .* #"),
        ("path,covariate_max\na.nii,6\n", "Line 1 .* covariate max"),
        ("path;covariate ldh\na.nii;1,234\n", "Line 2 .* 1234 or 1.234"),
        ("path,fwhm\na.nii,6\na.nii,7\n", "Line 3 .* share the folder"),
    ],
)
def test_a_mistake_is_refused_by_line_and_cause(read, text, message):
    with pytest.raises(PetjointError, match=message):
        read(text)


def test_another_encoding_is_refused_by_line(read):
    with pytest.raises(PetjointError, match=r"Line 3 .* not UTF-8"):
        read("path\na.nii\nJörg.nii\n", "cp1252")
