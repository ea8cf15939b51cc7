"""Facts that contradict each other or the image give the right SUV, or none."""

import numpy as np
import pytest
from dicom_series import HALF_LIFE_S, SUV_PER_BQML, assert_same, change, dynamic_slices, item, save, slices
from test_formats import nifti

import petjoint
from petjoint import PetjointError

# 45 L at SUV 1, of a patient of 70 kg.
GRID = np.diag([60.0, 60, 60, 1])
BODY = np.random.default_rng(0).uniform(0.5, 1.5, (7, 6, 5))
BQML = BODY / SUV_PER_BQML
SIDECAR = {
    "Units": "Bq/mL",
    "TracerRadionuclide": "F18",
    "BodyWeight": 70,
    "InjectedRadioactivity": 370,
    "InjectedRadioactivityUnits": "MBq",
    "TimeZero": "11:00:00",
    "ScanStart": 0,
    "InjectionStart": -3600,
    "ImageDecayCorrected": True,
    "ImageDecayCorrectionTime": 0,
}


@pytest.fixture
def dicom(tmp_path):
    return lambda values=BQML, **attributes: save(slices(values, GRID, **attributes), tmp_path)


@pytest.fixture
def bids(tmp_path):
    return lambda values=BQML, grid=GRID, **keys: nifti(tmp_path / "a.nii", values, grid, SIDECAR | keys)


def assert_is_body(path, body=BODY, **options):
    assert_same(petjoint.read(path, **{"units": "suv"} | options), body, GRID)


def assert_needs(path, conflict, body=BODY, **remedy):
    (option,) = remedy
    with pytest.raises(PetjointError, match=f"{conflict}.*--{option.replace('_', '-')}"):
        petjoint.read(path, units="suv")
    kept = petjoint.read(path)
    assert kept.unit == "Bq/mL" and "suv_per_bqml" not in kept.acquisition
    assert_is_body(path, body, **remedy)


@pytest.mark.parametrize(
    ("attributes", "conflict"),
    [
        ({"RadiopharmaceuticalStartTime": "110000"}, "scan's start"),
        ({"RadiopharmaceuticalStartTime": "110000", "DecayCorrection": "ADMIN"}, "scan's start"),
        ({"RadiopharmaceuticalStartTime": "113000"}, "scan's start"),
        ({"RadiopharmaceuticalStartTime": "000000"}, "midnight"),
        ({"RadiopharmaceuticalStartTime": "050000"}, "times the activity"),
        ({"RadiopharmaceuticalStartDateTime": "20250314103000"}, "1078.*1072.*30 min apart"),
    ],
)
def test_injection_time_in_doubt(dicom, attributes, conflict):
    assert_needs(dicom(**attributes), conflict, uptake_time_min=60)


@pytest.mark.parametrize(
    "stated", ["20250314000000", "20250314110000", "20250314050000", "20250313100000", "20250314090000+0000"]
)
def test_of_two_injection_times_the_possible_one_is_taken(dicom, stated):
    assert_is_body(dicom(RadiopharmaceuticalStartDateTime=stated))


@pytest.mark.parametrize(
    ("half_life_s", "day", "hours"), [(14292, 13, 25), (6586.2, 13, 25), (282276, 7, 169)]
)
def test_true_dates_are_believed_however_late_the_scan(dicom, half_life_s, day, hours):
    decayed = BODY * 370e6 / 70e3 * 2 ** (-hours * 3600 / half_life_s)
    stated = f"202503{day:02}100000"
    assert_is_body(dicom(decayed, RadionuclideHalfLife=half_life_s, RadiopharmaceuticalStartDateTime=stated))


def test_next_day_scan_with_only_a_time_of_day(dicom):
    decayed = BODY * 370e6 / 70e3 * 2 ** (-25 * 3600 / 14292)
    assert_needs(dicom(decayed, RadionuclideHalfLife=14292), "earlier day", uptake_time_min=25 * 60)


def test_vendors_scan_time_after_the_acquisition(tmp_path):
    series = slices(BQML, GRID)
    for dataset in series:
        dataset.add_new(0x00711022, "DT", "20250314113000")
    assert_needs(save(series, tmp_path), "0071,1022", uptake_time_min=60)


@pytest.mark.parametrize("stated", [109.77, None])
def test_the_nuclide_mends_a_half_life_that_is_absent_or_in_minutes(tmp_path, stated):
    series = slices(BQML, GRID, RadionuclideHalfLife=stated)
    for dataset in series:
        tracer = dataset.RadiopharmaceuticalInformationSequence[0]
        change(tracer, RadionuclideCodeSequence=[item(CodeMeaning="^18^Fluorine")])
    assert_is_body(save(series, tmp_path))


@pytest.mark.parametrize("dose", [10, 370e3, 370e6 * 37])
def test_dicom_dose_in_another_unit(dicom, dose):
    assert_needs(dicom(RadionuclideTotalDose=dose), "another unit", dose_mbq=370)


def test_the_users_dose_is_checked_too(dicom):
    with pytest.raises(PetjointError, match="mCi"):
        petjoint.read(dicom(), units="suv", dose_mbq=10)


def test_scanners_suv_made_with_a_dose_in_mci(dicom):
    path = dicom(37 * BODY, Units="GML", RadionuclideTotalDose=10)
    assert petjoint.read(path).unit == "unknown"
    assert_is_body(path, dose_mbq=370)


def test_tags_that_disagree_on_decay_correction(dicom):
    assert petjoint.read(dicom(CorrectedImage=["ATTN"])).unit == "Bq/mL"
    assert_is_body(dicom(CorrectedImage=["ATTN"], DecayFactor=1.03), units=None)


@pytest.mark.parametrize(
    "keys",
    [
        {"InjectedRadioactivity": 370e6},
        {"InjectedRadioactivity": 10, "RadionuclideTotalDose": 370e6},
        {"InjectionStart": 0, "RadiopharmaceuticalStartTime": "10:00:00"},
        {"RadiopharmaceuticalStartTime": "100000.00", "DecayCorrection": "START"},
    ],
)
def test_sidecar_that_settles_itself(bids, keys):
    assert_is_body(bids(**keys))


@pytest.mark.parametrize(
    ("keys", "conflict", "remedy"),
    [
        ({"InjectionStart": 0}, "scan's start", {"uptake_time_min": 60}),
        ({"RadiopharmaceuticalStartTime": "10:30:00"}, "30 min apart", {"uptake_time_min": 60}),
        (
            {"ImageDecayCorrectionTime": -3600, "DecayCorrection": "START"},
            "START and ImageDecayCorrectionTime",
            {"uptake_time_min": 60},
        ),
        (
            {"InjectionStart": 0, "ScanStart": 3600, "FrameTimesStart": [0]},
            "ScanStart and ImageDecayCorrectionTime",
            {"uptake_time_min": 60},
        ),
        ({"InjectedRadioactivity": 10}, "times the activity", {"dose_mbq": 370}),
        ({"InjectedRadioactivityUnits": "mCi"}, "below SUV", {"dose_mbq": 370}),
        ({"InjectedRadioactivity": 300, "RadionuclideTotalDose": 370e6}, "300 and 370", {"dose_mbq": 370}),
        ({"BodyWeight": 154, "PatientWeight": 70}, "154 and 70", {"weight_kg": 70}),
    ],
)
def test_sidecar_in_doubt(bids, keys, conflict, remedy):
    assert_needs(bids(**keys), conflict, **remedy)


def test_a_small_crop_shows_a_wrong_dose_by_its_level(bids):
    with pytest.raises(PetjointError, match="half of the scan is above SUV 3"):
        petjoint.read(bids(grid=np.eye(4), InjectedRadioactivity=10), units="suv")
    with pytest.raises(PetjointError, match="mCi"):
        petjoint.read(bids(grid=np.eye(4)), units="suv", dose_mbq=10)
    assert petjoint.read(bids(grid=np.eye(4), InjectedRadioactivity=10), dose_mbq=10).unit == "SUVbw"


@pytest.mark.parametrize(
    ("course", "minutes", "is_late"),
    [((1, 1.02, 1.05), (5, 5, 5), True), ((0.4, 1, 1.1), (5, 5, 5), False), ((0.9, 1, 1), (1, 2, 5), False)],
)
def test_the_frames_show_whether_a_dynamic_scan_starts_with_the_injection(
    bids, tmp_path, course, minutes, is_late
):
    values, body = BQML[..., None] * course, BODY[..., None] * course
    starts_s = 60 * np.cumsum([0, *minutes[:-1]])
    times = {"FrameTimesStart": starts_s.tolist(), "FrameDuration": [60 * each for each in minutes]}
    series = dynamic_slices(values, GRID, minutes, RadiopharmaceuticalStartTime="110000")
    for path in bids(values, InjectionStart=0, **times), save(series, tmp_path / "dicom"):
        if is_late:
            assert_needs(path, "no tracer is seen to arrive", body, uptake_time_min=60)
        else:
            assert_is_body(path, body * 2 ** (-3600 / HALF_LIFE_S))


def test_a_given_uptake_time_of_zero_survives_conversion(bids, tmp_path):
    scan = petjoint.convert(bids(InjectionStart=0), tmp_path / "b.nii", units="bqml", uptake_time_min=0)
    assert scan.acquisition["uptake_time_s"] == 0
    assert_is_body(tmp_path / "b.nii", BODY * 2 ** (-3600 / HALF_LIFE_S))


@pytest.mark.parametrize("named", ["suv", "sul"])
def test_stored_units_yield_to_a_header_that_states_its_unit(dicom, bids, named):
    assert_is_body(dicom(), stored_units=named, units=None)
    assert_is_body(dicom(BODY, Units="GML"), stored_units="bqml", units=None)
    assert_is_body(bids(), stored_units="suv", units=None)
    for path in bids(BodyWeight=None), dicom(Units="CNTS"):
        with pytest.raises(PetjointError, match="states its unit"):
            petjoint.read(path, stored_units=named)


def test_stored_units_mend_a_header_that_the_values_rule_out(dicom, bids):
    assert_is_body(dicom(BODY), stored_units="suv")
    assert_is_body(dicom(Units="GML"), stored_units="bqml")
    assert_is_body(bids(Units="kBq/mL"), stored_units="bqml")


def test_becquerels_are_not_taken_for_suv_on_the_users_word(tmp_path):
    with pytest.raises(PetjointError, match="more activity than was injected"):
        petjoint.read(nifti(tmp_path / "a.nii", BQML, GRID), stored_units="suv")


def test_series_whose_slopes_were_reset_is_refused(dicom):
    with pytest.raises(PetjointError, match="lost their own scales"):
        petjoint.read(dicom(RescaleSlope=1), units="bqml")


def test_damaged_end_slice_of_a_counted_series_is_refused(dicom):
    path = next(dicom(NumberOfSlices=5).glob("2.dcm"))
    path.write_bytes(path.read_bytes()[:140])
    with pytest.raises(PetjointError, match="5 slices and 4 were found"):
        petjoint.read(path.parent)


def test_percent_of_the_dose_per_gram_needs_no_weight(dicom, tmp_path):
    percent = BODY * 100 / 70e3
    assert_same(petjoint.read(dicom(BODY, Units="GML"), units="idg"), percent, GRID, "%ID/g")
    assert_same(
        petjoint.convert(dicom(PatientWeight=0), tmp_path / "a.nii", units="idg"), percent, GRID, "%ID/g"
    )
    assert_same(petjoint.read(tmp_path / "a.nii", dose_mbq=740), percent / 2, GRID, "%ID/g")
    assert_same(petjoint.read(tmp_path / "a.nii", units="bqml"), BQML, GRID, "Bq/mL")
    assert_is_body(tmp_path / "a.nii", weight_kg=70)


def test_four_animals_on_one_bed_may_hold_four_doses(bids):
    path = bids(1000 * BQML, np.diag([8.0, 8, 8, 1]), BodyWeight=0.025, InjectedRadioactivity=132)
    assert petjoint.read(path, units="suv").data.mean() == pytest.approx(1, rel=0.05)


def test_tracer_scanner_and_reconstruction_are_recorded(bids, tmp_path):
    series = slices(ManufacturerModelName="One", ReconstructionMethod="OSEM")
    for dataset in series:
        dataset.RadiopharmaceuticalInformationSequence[0].Radiopharmaceutical = "FDG"
    path = bids(TracerName="FDG", Manufacturer="Maker", ManufacturersModelName="One", ReconMethodName="OSEM")
    wanted = {"tracer": "FDG", "scanner": "Maker One", "reconstruction": "OSEM"}
    wanted |= {"weight_kg": 70, "dose_mbq": 370, "uptake_time_s": 3600}
    for source in path, save(series, tmp_path / "dicom"):
        assert wanted.items() <= petjoint.read(source).acquisition.items()


@pytest.mark.parametrize(
    ("options", "is_noted"),
    [
        ({"weight_kg": 154}, True),
        ({"weight_kg": 121, "height_cm": 160}, True),
        ({"weight_kg": 121}, False),
        ({"weight_kg": 140, "height_cm": 195}, False),
        ({"weight_kg": 154, "units": "idg"}, False),
    ],
)
def test_a_weight_that_is_likelier_in_pounds_gets_a_note(bids, options, is_noted):
    notes = petjoint.read(bids(BodyWeight=None), **options).notes
    assert any("pounds" in note for note in notes) == is_noted


def test_pounds_in_the_header_get_a_note_until_they_are_corrected(dicom):
    path = dicom(PatientWeight=154, PatientSize=1.7)
    assert "give --weight-kg 69.9" in petjoint.read(path).notes[0]
    assert not any("pounds" in note for note in petjoint.read(path, weight_kg=69.9).notes)
