import csv
import json
from datetime import datetime

import nibabel
import numpy as np
import pytest
from dicom_series import ACTIVITY, HALF_LIFE_S, SUV, SUV_PER_BQML, TRACER, assert_same, save, slices

import petjoint
from petjoint import PetjointError
from petjoint.model.reading import ReadOptions

ZIRCONIUM_S = 282276.0
OBJECTS = "0_0 1_0 2_0 2_1 2_2 2_3 2_4 2_5 3_0 3_1 3_2 3_3 3_4 4_0 4_1 4_2 5_0"


@pytest.fixture
def read(tmp_path):
    return lambda series, **options: petjoint.read(save(series, tmp_path), **options)


def with_private(series, tag, vr, value):
    for dataset in series:
        dataset.add_new(tag, vr, value)
    return series


@pytest.mark.parametrize("name", OBJECTS.split())
def test_reference_object_gives_its_known_suv(shared_data, name):
    folder = shared_data / "suv-reference" / f"DRO_{name}"
    inside = np.asarray(nibabel.load(folder / "mask" / "DRO_mask.nii.gz").dataobj) > 0
    scan = petjoint.read(folder)
    assert scan.unit == "SUVbw"
    found = np.percentile(scan.data[inside], [0, 50, 100])
    assert found == pytest.approx([0.2, 1, 4], abs=0.03 if name == "2_3" else 0.005)


def test_vendor_headers_give_their_known_factors(shared_data, tmp_path):
    with (shared_data / "suv-headers" / "expected.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 8
    for row in rows:
        headers = json.loads((shared_data / "suv-headers" / row["file"]).read_text())
        philips = headers[0].pop("PhilipsPETPrivateGroup")
        stated = {key: lambda index, key=key, headers=headers: headers[index][key] for key in headers[0]}
        series = slices(np.ones((2, 2, 3)), **dict.fromkeys(TRACER) | stated)
        for name, tag in (("SUVScaleFactor", 0x70531000), ("ActivityConcentrationScaleFactor", 0x70531009)):
            if name in philips:
                with_private(series, tag, "DS", philips[name])
        scan = petjoint.read(save(series, tmp_path / row["file"]))
        assert scan.data == pytest.approx(float(row["suvbw_factor"]), rel=1e-3), row["file"]


def test_worked_example(read):
    scan = read(slices(np.full((2, 2, 2), 5000.0)))
    assert scan.data == pytest.approx(1.3817, abs=1e-4)
    recorded = {"weight_kg": 70, "dose_mbq": 370, "uptake_time_s": 3600, "decay_time_s": 3600}
    assert recorded.items() <= scan.acquisition.items()


AFTER_MIDNIGHT = {"SeriesTime": "003000", "AcquisitionTime": "003000"}
SAME = {
    "date-time only": {
        "RadiopharmaceuticalStartTime": None,
        "RadiopharmaceuticalStartDateTime": "20250314100000",
    },
    "date-time in UTC": {
        "RadiopharmaceuticalStartDateTime": "20250314080000+0000",
        "TimezoneOffsetFromUTC": "+0200",
    },
    "date with no time": {"RadiopharmaceuticalStartDateTime": "20250314"},
    "midnight, clock only": {**AFTER_MIDNIGHT, "RadiopharmaceuticalStartTime": "233000"},
    "midnight, one anonymised date": {**AFTER_MIDNIGHT, "RadiopharmaceuticalStartDateTime": "20250314233000"},
    "midnight within the scan": {
        "RadiopharmaceuticalStartTime": "225800",
        "SeriesTime": "235800",
        "AcquisitionTime": lambda index: "235800" if index < 3 else "000800",
    },
    "injection's date left unshifted": {"RadiopharmaceuticalStartDateTime": "20190102100000"},
    "no dates": dict.fromkeys(("StudyDate", "SeriesDate", "AcquisitionDate")),
    "late part of a long scan": {"AcquisitionTime": "114000", "FrameReferenceTime": 2_698_420},
    "late part, GE": {
        "AcquisitionTime": "114000",
        "FrameReferenceTime": 2_400_000,
        "Manufacturer": "GE MEDICAL",
    },
    "series time of a later reconstruction": {"SeriesTime": "153000"},
    "several beds": {
        "AcquisitionTime": lambda index: f"11{index // 2}000",
        "FrameReferenceTime": lambda index: 298_420 + 600_000 * (index // 2),
    },
    "the later beds alone": {
        "AcquisitionTime": lambda index: f"11{index // 2 + 2}000",
        "FrameReferenceTime": lambda index: 298_420 + 600_000 * (index // 2 + 2),
    },
    "grams, centimetres and MBq": {"PatientWeight": 70000, "PatientSize": 175, "RadionuclideTotalDose": 370},
}


@pytest.mark.parametrize("case", SAME)
def test_header_spelled_another_way_gives_the_same_suv(read, case):
    assert_same(read(slices(**SAME[case])))


def test_vendor_scan_time_is_used_even_as_bytes_with_an_unshifted_date(read):
    series = slices(SeriesTime="120000", AcquisitionTime="112000")
    assert_same(read(with_private(series, 0x00711022, "UN", b"20190102110000.00 ")))


def test_another_makers_private_tag_is_not_taken_for_a_scan_time(read):
    series = with_private(slices(), 0x00090010, "LO", "SOMEONE ELSE")
    assert_same(read(with_private(series, 0x0009100D, "DT", "20250314103000")))


def test_scan_days_after_injection_decays_over_the_whole_interval(read):
    scan = read(slices(RadionuclideHalfLife=ZIRCONIUM_S, RadiopharmaceuticalStartDateTime="20250310100000"))
    assert_same(scan, ACTIVITY * 70e3 / 370e6 * 2 ** (97 * 3600 / ZIRCONIUM_S))


def test_uncorrected_beds_are_each_corrected_for_their_own_decay(read):
    middles_s = 298.42 + 600 * np.arange(5)
    decayed = ACTIVITY * 2 ** (-middles_s / HALF_LIFE_S)
    series = slices(decayed, DecayCorrection="NONE", AcquisitionTime=lambda index: f"11{index}000")
    assert_same(read(series))
    as_stored = read(series, units="bqml")
    assert_same(as_stored, decayed, unit="Bq/mL")
    assert "suv_per_bqml" not in as_stored.acquisition


@pytest.mark.parametrize(
    ("attributes", "named", "remedy"),
    [
        ({"PatientWeight": 0}, r"PatientWeight \(0010,1030\) is 0", {"weight_kg": 70}),
        ({"PatientWeight": None}, "PatientWeight .* absent", {"weight_kg": 70}),
        ({"RadionuclideTotalDose": -1}, r"\(0018,1074\) is -1", {"dose_mbq": 370}),
        ({"RadionuclideHalfLife": None}, r"\(0018,1075\)", {"half_life_s": HALF_LIFE_S}),
        ({"RadiopharmaceuticalStartTime": None}, r"\(0018,1072\)", {"injection_time": "10:00"}),
        ({"RadiopharmaceuticalStartTime": "130000"}, "half-lives", {"uptake_time_min": 60}),
        ({"SeriesTime": None, "AcquisitionTime": None}, r"\(0008,0031\)", {"uptake_time_min": 60}),
        ({"SeriesTime": "120000", "ActualFrameDuration": 0}, r"\(0018,1242\) is 0", {"uptake_time_min": 60}),
        ({"DecayCorrection": None}, r"\(0054,1102\) is absent", {"uptake_time_min": 60}),
    ],
)
def test_lacking_input_refuses_suv_only_and_can_be_supplied(read, attributes, named, remedy):
    series = slices(**attributes)
    with pytest.raises(PetjointError, match=named) as refusal:
        read(series, units="suv")
    kept = read(series)
    assert_same(kept, ACTIVITY, unit="Bq/mL")
    assert str(refusal.value) in kept.notes[0]
    assert_same(read(series, **remedy))


@pytest.mark.parametrize(
    "text",
    ["2025-03-14T14:05", "2025/03/14 14:05", "14.03.2025 14:05:00", "14/03/2025 14:05", "3/14/2025 2:05 PM"],
)
def test_injection_dates_as_spreadsheets_save_them(text):
    assert ReadOptions(injection_time=text).injection() == datetime(2025, 3, 14, 14, 5)


def test_a_date_whose_day_and_month_could_be_swapped_is_refused():
    with pytest.raises(PetjointError, match="day or its month first"):
        ReadOptions(injection_time="03/04/2025 10:00")


def test_injection_long_after_the_scan_gives_no_suv(read):
    with pytest.raises(PetjointError, match=r"240 min\) after the scan"):
        read(slices(), units="suv", injection_time="2025-03-14 15:00")


def test_mouse_weighed_in_grams_gives_no_suv(read):
    fine = np.diag([0.4, 0.4, 0.8, 1])
    in_grams = slices(affine=fine, PatientWeight=25)
    scan = read(in_grams)
    assert scan.unit == "Bq/mL"
    assert "grams" in scan.notes[0]
    for scan in read(in_grams, weight_kg=0.025), read(slices(affine=fine, PatientWeight=0.025)):
        assert_same(scan, SUV * 0.025 / 70, fine)


@pytest.mark.parametrize("stated", [None, "20190102100000"])
def test_long_lived_nuclide_needs_a_sure_date(read, stated):
    series = slices(RadionuclideHalfLife=ZIRCONIUM_S, RadiopharmaceuticalStartDateTime=stated)
    with pytest.raises(PetjointError, match=r"\(0018,107[28]\)"):
        read(series, units="suv")
    assert "2263" not in read(series).notes[0], "the days by which the dates were shifted"
    assert read(series, injection_time="2025-03-12 11:00").acquisition["decay_time_s"] == 48 * 3600


@pytest.mark.parametrize(("tag", "factor"), [(0x70531009, 4), (0x70531000, 4 * SUV_PER_BQML)])
def test_counts_need_the_vendors_factor(read, tag, factor):
    series = slices(ACTIVITY / 4, Units="CNTS")
    assert read(series).unit == "counts"
    with pytest.raises(PetjointError, match=r"CNTS.*\(7053,1000\).*\(7053,1009\)"):
        read(series, units="suv")
    assert_same(read(with_private(series, tag, "DS", f"{factor:.8g}")))


@pytest.mark.parametrize("units", ["CPS", "PROPCPS", "PROPCNTS", "1CM"])
def test_uncalibrated_units_are_never_called_suv(read, units):
    assert_same(read(slices(Units=units)), ACTIVITY, unit=units)
    with pytest.raises(PetjointError, match=rf"Units \(0054,1001\) is {units}"):
        read(slices(Units=units), units="suv")


def test_scan_without_attenuation_correction_is_in_suv_only_on_request(read):
    series = slices(CorrectedImage=["DECY", "NORM"])
    assert read(series).unit == "Bq/mL"
    assert "ATTN" in read(series, units="suv").notes[0]


@pytest.mark.parametrize(
    ("formula", "suv_type", "sex", "mass_kg"),
    [
        ("janma", "LBMJANMA", "M", 55.857),
        ("janma", "LBMJANMA", "F", 45.197),
        ("james", "LBM", "M", 57.8),
        ("james128", "LBMJAMES128", "M", 56.52),
        ("james", "LBM", "O", (57.8 + 51.22) / 2),
    ],
)
def test_lean_mass_both_ways(read, formula, suv_type, sex, mass_kg):
    sul = SUV * mass_kg / 70
    scan = read(slices(PatientSex=sex), units="sul", lean_mass=formula)
    assert_same(scan, sul, unit="SUL")
    assert scan.acquisition["sul_per_suv"] == pytest.approx(mass_kg / 70, rel=1e-4)
    assert_same(read(slices(sul, Units="GML", SUVType=suv_type, PatientSex=sex)))


def test_sul_names_the_height_that_it_lacks(read):
    with pytest.raises(PetjointError, match=r"PatientSize \(0010,1020\) is absent.*--height-cm"):
        read(slices(PatientSize=None), units="sul")


def test_suv_from_the_scanner_follows_a_corrected_weight_and_dose(read):
    assert_same(read(slices(SUV, Units="GML"), weight_kg=77, dose_mbq=185), 2.2 * SUV)
    assert_same(read(slices(SUV, Units="GML"), units="bqml"), ACTIVITY, unit="Bq/mL")


@pytest.mark.parametrize(
    "options",
    [
        {"weight_kg": 0},
        {"weight_kg": np.nan},
        {"height_cm": 1.75},
        {"injection_time": "1035"},
        {"units": "g"},
    ],
)
def test_senseless_option_is_refused(read, options):
    with pytest.raises(PetjointError, match=next(iter(options)).replace("_", ".")):
        read(slices(), **options)
