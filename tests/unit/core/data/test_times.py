"""One file gives the same times in each usual spelling, or a message that names the cause."""

import numpy as np
import pandas as pd
import pytest

from assay_core.base.errors import InputError
from assay_core.data.conforming import conform
from assay_core.data.drafting import draft
from assay_core.data.manifest import Column
from assay_core.data.reading import read_bytes, read_table

STAMPS = pd.date_range("2023-12-30", periods=120, freq="195min")
SECONDS = STAMPS.to_numpy("datetime64[s]").astype(float)
SERIALS = SECONDS / 86_400 + 25_569
BERLIN = STAMPS.tz_localize("UTC").tz_convert("Europe/Berlin")
FORMATS = """%Y-%m-%d %H:%M
%Y-%m-%dT%H:%M:%S.%fZ
%Y/%m/%d %H:%M:%S
%Y.%m.%d %H:%M:%S,000
%d/%m/%Y %H:%M
%m/%d/%Y %H:%M
%-m/%-d/%y %-I:%M %p
%m/%d/%Y, %I:%M:%S %p
%d/%m/%y %H:%M
%d.%m.%Y %H:%M Uhr
%d.%m.%y %H.%M
%d-%m-%Y %H:%M
%y-%m-%d %H:%M
%d-%b-%y %H:%M:%S
%d%b%Y:%H:%M:%S
%-d %B %Y %H:%M
%A, %B %-d, %Y at %-I:%M %p
%a, %d %b %Y %H:%M:%S GMT
%a %b %-d %H:%M:%S %Y
%H:%M %d/%m/%Y
%Y年%-m月%-d日 %H:%M
%Y%m%dT%H%M%S
%Y%m%d%H%M%S
%Y%m%d%H%M"""
SPELT = {form: STAMPS.strftime(form) for form in FORMATS.splitlines()} | {
    "offset": BERLIN.map(pd.Timestamp.isoformat),
    "offset, day first": BERLIN.strftime("%d/%m/%Y %H:%M %z"),
    "zone": BERLIN.strftime("%Y-%m-%d %H:%M %Z"),
    "German": STAMPS.strftime("%d. %b %Y %H:%M").str.replace("Dec", "Dez"),
    "serial": SERIALS,
    "rounded serial": SERIALS.round(5),
    "Unix": SECONDS.astype(int),
    "milliseconds": SECONDS.astype(int) * 1_000,
    "nanoseconds": SECONDS.astype(int) * 10**9,
}


def times(cells, **declared):
    table = read_table({"date": list(cells)})
    return conform(table, [Column(name="date", type="time", **declared)])["date"]


def drafted_times(table):
    column = draft(table, "x").time_column
    assert column.type == "time"
    return conform(table, [column])[column.name].tolist()


@pytest.mark.parametrize("spelling", SPELT)
def test_each_spelling_gives_the_same_times(spelling):
    text = pd.DataFrame({"date": SPELT[spelling], "load": 1.5}).to_csv(index=False)
    assert drafted_times(read_bytes(text.encode(), "a.csv")) == SECONDS.tolist()


def test_each_container_gives_the_same_times(tmp_path):
    frame = pd.DataFrame({"date": STAMPS, "load": 1.5})
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    frame.assign(date=BERLIN).to_parquet(tmp_path / "a.parquet")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True, date_format="iso")
    np.savez(tmp_path / "a.npz", date=STAMPS.to_numpy())
    apart = {"Date": STAMPS.strftime("%d.%m.%Y"), "Time": STAMPS.strftime("%H:%M:%S")}
    records = [{"date": each} for each in BERLIN.to_pydatetime()]
    others = [frame, frame.assign(date=BERLIN), frame.set_index("date"), apart, records]
    for source in [*tmp_path.iterdir(), *others]:
        assert drafted_times(read_table(source)) == SECONDS.tolist()


def test_an_order_that_no_row_shows_must_be_declared():
    with pytest.raises(InputError, match=r"1 February 2024 or 2 January 2024.*date_order"):
        times(["01/01/2024", "01/02/2024"])
    assert times(["01/02/2024"], date_order="dmy") == times(["2024-02-01"])
    assert times(["01/02/2024"], date_order="mdy") == times(["2024-01-02"])
    assert times(["01/02/2024", "13/02/2024"])[0] == times(["2024-02-01"])
    with pytest.raises(InputError, match="was declared"):
        times(["01/02/2024", "01/13/2024"], date_order="dmy")
    with pytest.raises(InputError, match="one order"):
        times(["13/01/2024", "01/02/2024", "01/14/2024"])


@pytest.mark.parametrize(
    "bad", ["30/02/2024 10:00", "14/02/2024 25:00", "14/02/2024 1:00 IST", "x"]
)
def test_a_time_that_does_not_exist_names_its_row(bad):
    with pytest.raises(InputError, match=r"row 3: .* is not a time"):
        times(["13/02/2024 10:00", "N/A", bad])


def test_missing_times_and_the_end_of_a_day():
    found = times(["13/02/2024 24:00", None, "NaT", "never", "14/02/2024"], missing=["never"])
    assert np.isnan(found[1:4]).all()
    assert found[0] == found[4]


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("every", ["15min", "1h"])
@pytest.mark.parametrize("day", ["2024-03-30", "2024-10-26"])
def test_local_times_run_evenly_through_a_change_of_clocks(day, every, step):
    true = pd.date_range(day, periods=200, freq=every, tz="Europe/Berlin")[::step]
    found = times(true.strftime("%d.%m.%Y %H:%M"), timezone="Europe/Berlin")
    assert found.tolist() == [each.timestamp() for each in true]


def test_times_with_and_without_a_zone_need_a_declared_one():
    cells = ["2024-07-01 12:00", "2024-07-01T10:00Z"]
    with pytest.raises(InputError, match="timezone"):
        times(cells)
    assert len(set(times(cells, timezone="Europe/Berlin"))) == 1


@pytest.mark.parametrize(
    "form", ["1.2.{}", "PM-{}-1", "MAR-{}", "10-{}", "1043-{}", "may need {} bolts"]
)
def test_codes_are_no_dates(form):
    table = read_table({"part": [form.format(n % 30 + 1) for n in range(200)]})
    assert draft(table, "x").columns[0].type != "time"
