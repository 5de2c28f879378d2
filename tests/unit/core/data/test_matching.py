import pytest

from assay_core.base.errors import InputError
from assay_core.data.manifest import Column
from assay_core.data.matching import counterpart, find
from assay_core.data.units import conversion

COLUMNS = [
    Column(name="Air temperature [K]", type="number", unit="K", aliases=("Lufttemperatur",)),
    Column(name="Pressure (inlet)", type="number"),
    Column(name="Pressure (outlet)", type="number"),
    Column(name="Wage", type="number", role="private"),
    Column(name="Image", type="array", shape=(8, 8)),
]


@pytest.mark.parametrize(
    "name", ["air  TEMPERATURE", "air_temperature_k", "AirTemperature (°C)", "lufttemperatur"]
)
def test_a_column_is_found_however_it_is_spelt(name):
    assert find(COLUMNS, name) is COLUMNS[0]


def test_brackets_that_hold_no_unit_belong_to_the_name():
    assert find(COLUMNS, "pressure outlet") is COLUMNS[2]
    assert find(COLUMNS, "Pressure") is None


@pytest.mark.parametrize(
    ("wanted", "code"),
    [
        (Column(name="Torque", type="number"), "missing_column"),
        (Column(name="wage", type="number"), "private_column"),
        (Column(name="Pressure (inlet)", type="text"), "other_type"),
        (Column(name="image", type="array", shape=(4, 16)), "other_shape"),
        (Column(name="Air temperature", type="number", unit="bar"), "other_unit"),
        (Column(name="Air temperature", type="number"), "other_unit"),
    ],
)
def test_a_column_that_cannot_stand_in_is_refused(wanted, code):
    with pytest.raises(InputError) as raised:
        counterpart(COLUMNS, wanted)
    assert raised.value.code == code


@pytest.mark.parametrize(
    ("source", "wanted", "expected"),
    [
        ("°C", "K", (1, 273.15)),
        ("F", "C", (5 / 9, -160 / 9)),
        ("kNm", "Nm", (1000, 0)),
        ("nm", "Nm", (1, 0)),
        ("mW", "MW", (1e-9, 0)),
        ("m³/h", "l/min", (1000 / 60, 0)),
        ("1/min", "rpm", (1, 0)),
        ("rpm", "Hz", None),
        ("dBm", "W", None),
        ("mg/Nm3", "mg/m3", None),
        ("9**9**9", "m", None),
    ],
)
def test_conversions(source, wanted, expected):
    assert conversion(source, wanted) == (expected and pytest.approx(expected))
