"""petjoint as a notebook uses it."""

import doctest
import inspect
import json
import re
import typing
from dataclasses import fields, replace

import nibabel
import numpy as np
import pandas
import pytest
import SimpleITK
import small_scans

import petjoint
from petjoint import Image, PetjointError
from petjoint.cli import COMMANDS, build_app
from petjoint.model.run_options import RunOptions

FUNCTIONS = [name for name in petjoint.__all__ if inspect.isfunction(getattr(petjoint, name))]
# What a command's option is called in Python. Those for the output belong to `save`.
RENAMED = {"fwhm": "fwhm_mm"}
OF_SAVE = {"output", "overwrite", "dicom"}


@pytest.fixture(scope="module")
def scan():
    return Image(small_scans.blurred(), small_scans.GRID, "SUV")


@pytest.fixture(scope="module")
def labels():
    body = 3 * (small_scans.BODY > 0.5)
    return Image(
        np.select([small_scans.LARGE > 0.5, small_scans.SMALL > 0.5], [1, 2], body), small_scans.GRID
    )


@pytest.fixture(scope="module")
def result(scan):
    return petjoint.run(scan, 7)


@pytest.fixture
def files(scan, labels, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    petjoint.write(scan, "pet.nii.gz")
    petjoint.write(labels, "regions.nii.gz")
    petjoint.write(replace(labels, data=small_scans.BODY * 1000 - 1000), "ct.nii.gz")
    (tmp_path / "regions.tsv").write_text("index\tname\n1\tlarge\n2\tsmall\n3\tbody\n")
    (tmp_path / "phantom.json").write_text('{"fwhm_mm": [7, 7, 7]}')


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_functions_example_runs(name, files):
    found = doctest.DocTestFinder(recurse=False).find(getattr(petjoint, name), globs={"petjoint": petjoint})
    failed, attempted = doctest.DocTestRunner().run(found[0])
    assert attempted and not failed


@pytest.mark.parametrize("name", FUNCTIONS)
def test_editors_see_the_options_that_a_function_takes(name):
    function = getattr(petjoint, name)
    declared = typing.get_type_hints(inspect.unwrap(function))
    for parameter in inspect.signature(inspect.unwrap(function)).parameters.values():
        if parameter.kind == parameter.VAR_KEYWORD:
            (keywords,) = typing.get_args(declared.pop(parameter.name))
            declared |= typing.get_type_hints(keywords)
    del declared["return"]
    assert declared.keys() == inspect.signature(function).parameters.keys(), "See workflow/keywords.py"


@pytest.mark.parametrize(
    "name", ["run", "batch", "convert", "denoise", "segment", "pvc", "measure", "phantom"]
)
def test_a_function_takes_what_its_command_takes(name):
    arguments = build_app()[name].assemble_argument_collection()
    options = {each.name[2:].replace("-", "_") for each in arguments if each.name.startswith("--")}
    taken = inspect.signature(getattr(petjoint, name)).parameters.keys()
    assert "weight_kg" in options
    assert {RENAMED.get(option, option) for option in options - OF_SAVE} <= taken


def test_the_command_takes_what_run_takes():
    options = RunOptions()
    declared = {
        field.name for holder in (options, options.reading, options.settings) for field in fields(holder)
    }
    assert inspect.signature(petjoint.run).parameters.keys() - declared == {"scan", "fwhm_mm", "steps"}


def test_every_command_has_a_function():
    assert COMMANDS.keys() <= set(FUNCTIONS)


def test_a_mistaken_option_is_named_with_the_right_one(scan):
    with pytest.raises(TypeError, match=r"run\(\) has no option 'fwhm'. Did you mean fwhm_mm\?"):
        petjoint.run(scan, fwhm=7)


def test_units_are_checked(scan):
    assert scan.unit == petjoint.Unit.SUV == "SUVbw"
    assert replace(scan, unit="kBq/cc").unit == "kBq/mL"
    with pytest.raises(PetjointError, match="no unit 'SUVmax'"):
        replace(scan, unit="SUVmax")


def test_paths_and_other_libraries_images_give_the_same_table(scan, labels, files):
    expected = pandas.DataFrame(petjoint.measure(scan, labels).table).drop(columns="name")
    for given, regions, options in [
        ("pet.nii.gz", "regions.nii.gz", {}),
        (nibabel.load("pet.nii.gz"), labels.to_nibabel(), {}),
        (SimpleITK.ReadImage("pet.nii.gz"), labels.to_simpleitk(), {"stored_units": "suv"}),
        (scan.to_simpleitk(), SimpleITK.ReadImage("regions.nii.gz"), {"stored_units": "suv"}),
    ]:
        table = pandas.DataFrame(petjoint.measure(given, regions, **options).table)
        pandas.testing.assert_frame_equal(table.drop(columns="name"), expected)
    with pytest.raises(PetjointError, match=r"numpy.ndarray.*petjoint.Image\(data, affine\)"):
        petjoint.measure(scan.data, labels)


def test_run_takes_paths(result, labels, files):
    again = petjoint.run("pet.nii.gz", "phantom.json", anatomy="ct.nii.gz", exclude=labels.to_nibabel())
    assert (again.psf.origin, again.anatomy.data.min()) == ("phantom", -1000)
    assert sum(row.volume_ml for row in again.excluded) == pytest.approx(result.totals.volume_ml)


def test_converting_an_image_in_memory_leaves_it_as_it_was(scan):
    before = scan.data.copy()
    lean = petjoint.read(scan, units="sul", weight_kg=70, height_cm=175, sex="F")
    assert lean.data.max() < 0.8 * before.max()
    np.testing.assert_array_equal(scan.data, before)


def test_fractions_are_on_the_inputs_grid(scan):
    turned = Image(scan.data.transpose(2, 0, 1), scan.affine[:, [2, 0, 1, 3]])
    result = petjoint.run(turned, 7)
    for row, patch in zip(result.table, result.fractions, strict=True):
        assert (result.lesions.data[patch.box][patch.values > 0.6] == row.label).all()
        assert np.average(turned.data[patch.box], weights=patch.values) == pytest.approx(row.mean, rel=0.1)


def test_outputs_have_one_form(scan, labels, result):
    measured, corrected = petjoint.measure(scan, labels), petjoint.pvc(scan, labels, method="gtm", fwhm_mm=7)
    for output in (result, measured, corrected):
        row = output.table[0]
        assert row.volume_ml == row["volume_ml"] == pandas.DataFrame(output.table).volume_ml[0]
        assert isinstance(output.notes, tuple)
        assert len(repr(output)) < 400
        assert f"<td>{row.volume_ml:.4g}</td>" in output._repr_html_()
    for totals in (result.totals, measured.totals):
        assert totals.tlg == json.loads(json.dumps(totals))["tlg"]


def test_a_notebook_shows_a_picture_and_names_as_text(result):
    page = replace(result, table=(replace(result.table[0], name="<b>"),))._repr_html_()
    assert '<img src="data:image/' in page and "<td>&lt;b&gt;</td>" in page


def test_run_takes_lists_of_regions_and_of_edits(scan, labels, result):
    large, small = result.table
    edits = [petjoint.Edit("exclude", [(small.x_mm, small.y_mm, small.z_mm)])]
    inside = petjoint.read_regions(labels, scan)[0]
    assert [row.label for row in petjoint.run(scan, 7, edits=edits, within=None).table] == [large.label]
    (left,) = petjoint.run(scan, 7, within=[inside]).table
    assert (left.x_mm, left.y_mm) == pytest.approx((large.x_mm, large.y_mm), abs=1)


def test_a_tilde_is_the_home_folder(result, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    result.save("~/result")
    petjoint.measure("~/result/scan.nii.gz", "~/result/lesions.nii.gz:1").save("~/table.csv")
    assert [path.name for path in tmp_path.iterdir()] == ["home"]


@pytest.mark.parametrize("name", ["run", "batch"])
def test_options_that_few_need_come_last_in_the_help(command, name):
    usual, few = command(name, "--help")[1].split("Options that few need")
    assert "--fwhm-sd-percent" in usual and "--weight-kg" in usual
    assert re.findall(r"--[a-z-]+", few) == ["--segmenter", "--max-step", "--stop-dice", "--max-iterations"]
