"""Series as people save them."""

import numpy as np
import pandas as pd
import pytest

from seqflow.base.errors import InputError
from seqflow.jobs.forecaster.config import SeriesReading
from seqflow.jobs.forecaster.prepared import read_series, split_series
from seqflow.sources import columnar


def read(path, **reading):
    return read_series([path], SeriesReading.parse(reading))


def outline(data):
    [one], calendar = data.panel.series, data.panel.calendar
    times = calendar.written([one.start, one.end - 1, one.end])
    return (len(one.values), calendar.name, *times, round(np.nansum(one.values), 2))


def lines(times, values=None, header="when,value", separator=","):
    values = np.arange(len(times)) * 7 % 11 + 20.5 if values is None else values
    return header + "\n" + "".join(f"{time}{separator}{value}\n" for time, value in zip(times, values, strict=True))


SAMPLES = {
    "semicolon_decimal_comma": (120, "daily", "2023-01-02", "2023-05-01", "2023-05-02", 2163.50),
    "newest_first_weekdays": (100, "business days", "2023-03-06", "2023-07-21", "2023-07-24", 5990.71),
    "day_first": (100, "daily", "2023-02-01", "2023-05-11", "2023-05-12", 20001.10),
    "us_monthly_ambiguous": (96, "month starts", "2016-01-01", "2023-12-01", "2024-01-01", 42950.13),
    "gaps": (120, "daily", "2022-05-01", "2022-08-28", "2022-08-29", 8497.83),
    "daylight_saving": (144, "hourly", *(f"2023-10-{t}:00:00+01:00" for t in ("25T23", "31T22", "31T23")), 1726.01),
    "constant": (90, "daily", "2024-01-01", "2024-03-30", "2024-03-31", 3780),
    "currency_month_end": (92, "month ends", "2016-07-31", "2024-02-29", "2024-03-31", 135976.82),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_sample_series(shared, name):
    assert outline(read(shared / "inputs" / "series" / f"{name}.csv")) == SAMPLES[name]


def test_sample_series_that_need_a_word(shared):
    folder = shared / "inputs" / "series"
    assert "Missing values: 7 (2022-05-21, 2022-06-03" in read(folder / "gaps.csv").notes[0]
    assert "(2021-10-31), the mean" in read(folder / "duplicate_stamps.csv").notes[0]
    assert [cut.item() for cut in split_series(read(folder / "too_short.csv").panel, {}, None, None)[1]] == [3, 4, 5, 5]


def test_raw_public_files(shared):
    raw = shared / "data/melbourne_temps/daily-minimum-temperatures-in-me.csv"
    with pytest.raises(InputError, match=r'(?s)line 567, has "\?0.2".*--unreadable missing'):
        read(raw)
    assert outline(read(raw, unreadable="missing"))[:4] == (3652, "daily", "1981-01-01", "1990-12-31")
    apple = read(shared / "data/stock_aapl/HistoricalQuotes.csv", target="close/last")
    assert outline(apple)[1:5] == ("business days", "2010-03-01", "2020-02-28", "2020-03-02")
    assert apple.panel.series[0].values[-1] == 273.36
    air = shared / "data/air_quality/AirQualityUCI.csv"
    with pytest.raises(InputError, match=r'(?s)line 12, has "-200".*--missing -200'):
        read(air)
    found = read(air, missing="-200", target="CO(GT)")
    assert outline(found)[:4] == (9357, "hourly", "2004-03-10T18:00:00", "2005-04-04T14:00:00")
    assert np.isnan(found.panel.series[0].values).sum() == 1683


@pytest.mark.parametrize(
    ("frequency", "spelling"),
    [
        *[("D", spelling) for spelling in ("%d.%m.%Y", "%m/%d/%y", "%Y/%m/%d", "%Y%m%d", "%d-%b-%y", '"%B %d, %Y"')],
        *[("D", spelling) for spelling in ("%Y年%m月%d日", "%a %d/%m/%Y", "%Y-%m-%d 00:00:00", "%d %b %Y")],
        *[("MS", spelling) for spelling in ("%Y-%m", "%b-%y", "%B %Y", "%m/%Y", "%Y%m", "%YM%m", "%d/%m/%Y")],
        *[("h", spelling) for spelling in ("%d/%m/%Y %H.%M.%S", "%m/%d/%Y %I:%M %p", "%Y%m%d%H")],
        ("W-MON", "%G-W%V"),
    ],
)
def test_spellings_of_a_time(saved, frequency, spelling):
    times = pd.date_range("2021-02-01", periods=400 if frequency == "h" else 60, freq=frequency)
    assert outline(read(saved(lines(times.strftime(spelling)), "a.csv"))) == outline(read(saved(lines(times), "b.csv")))


@pytest.mark.parametrize(
    "frequency", ["15min", "6h", "B", "W-SUN", "2W-FRI", "ME", "BME", "BMS", "QS", "QE", "YE", "bh"]
)
def test_the_calendar_goes_on_as_pandas_would(saved, frequency):
    times = pd.date_range("1950-03-06 09:00" if frequency == "bh" else "1950-03-06", periods=260, freq=frequency)
    panel = read(saved(lines(times[:200]), "a.csv")).panel
    assert not np.isnan(panel.series[0].values).any()
    assert list(map(pd.Timestamp, panel.calendar.written(panel.series[0].start + np.arange(260)))) == list(times)


def test_times_in_several_columns_and_clocks_that_wander(saved):
    times = pd.date_range("2021-01-01", periods=400, freq="h")
    plain = outline(read(saved(lines(times), "a.csv")))
    assert outline(read(saved(lines(times.strftime("%d/%m/%Y,%H:%M"), header="Day,At,value"), "b.csv"))) == plain
    parts = [f"{time.year},{time.month},{time.day},{time.hour}" for time in times]
    assert outline(read(saved(lines(parts, header="Year,Month,Day,Hour,kWh"), "c.csv"))) == plain
    late = times + pd.to_timedelta(np.random.default_rng(0).integers(-40, 40, 400), "s")
    assert outline(read(saved(lines(late), "d.csv"))) == plain


def test_daily_rows_follow_the_wall_clock_through_daylight_saving(saved):
    times = pd.date_range("2023-03-01", periods=60, tz="Europe/Berlin")
    assert outline(read(saved(lines(times), "a.csv")))[:4] == (60, "daily", "2023-03-01", "2023-04-29")


def test_day_and_month_are_never_swapped_in_silence(saved):
    path = saved(lines([f"{day:02}/01/2024" for day in range(1, 13)]), "a.csv")
    with pytest.raises(InputError, match="--dates day-first"):
        read(path)
    assert [outline(read(path, dates=order))[1] for order in ("day-first", "month-first")] == ["daily", "month starts"]
    with pytest.raises(InputError, match='line 4, has "01/15/2024"'):
        read(saved(lines(["13/01/2024", "14/01/2024", "01/15/2024", "16/01/2024"]), "b.csv"))


@pytest.mark.parametrize(
    "cells",
    [
        ["1,234.5", "-7", "0.25"],
        ["1.234,5", "-7", "0,25"],
        ["1 234,50 €", "−7,00 €", "0,25 €"],
        ["$1,234.50", "($7.00)", "$.25"],
        ["CHF 1'234.5", "7-", "2.5e-1"],
    ],
)
def test_spellings_of_a_number(saved, cells):
    path = saved(lines([1, 2, 3], cells, "t;value", ";"), "a.csv")
    assert read(path).panel.series[0].values.tolist() == [1234.5, -7, 0.25]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t;v\n1;1.234\n2;987\n3;2.345\n", "(?s)line 2.*--decimal"),
        ("t,v\n1,1,234\n2,987\n3,5\n", "line 2, has more cells"),
        ("t,v\n1,4\n2,4 kg\n3,5\n4,6\n5,6\n", '(?s)line 3, has "4 kg".*--unreadable'),
        ("t,v\n1,4\n2,1e400\n3,5\n", 'line 3, has "1e400"'),
        ("t,v\n1,4\n2,9999\n3,5\n", "--missing 9999"),
        ("date,v\n2024-01-01,4\n2024-01-02,3\n2024-01-03,3\n2024-02-30,5\n", 'line 5, has "2024-02-30"'),
        ("date,v\n2024-01-01,4\n2024-01-02,3\n2024-01-03,3\n2204-01-04,5\n", "to 2204-01-04"),
        ("date,v\n3 Nivôse 2024,4\n2 Nivôse 2024,3\n1 Nivôse 2024,3\n", "not a time"),
        ("date,v\n", "no rows"),
        ("date,v\n2024-01-01,\n2024-01-02,\n", "holds numbers"),
    ],
)
def test_what_is_unclear_is_named(saved, text, message):
    with pytest.raises(InputError, match=message):
        read(saved(text, "a.csv"))


def test_a_title_a_total_and_empty_rows_change_nothing(saved):
    plain = lines(pd.date_range("2024-01-01", periods=40).date)
    untidy = "Weekly report,\n\n" + plain.replace("\n2024-01-09", "\n,\n2024-01-09") + "Total,99999\n"
    assert outline(read(saved(untidy, "a.csv"))) == outline(read(saved(plain, "b.csv")))


def test_without_times_rows_are_steps_and_an_empty_one_is_a_gap(saved):
    values = read(saved("3.5\n1\n\n4\n", "a.txt")).panel.series[0].values
    np.testing.assert_array_equal(values, [3.5, 1, np.nan, 4])


def ledger():
    random = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([pd.date_range("2024-01-01", periods=60), [7, 9], ["nut", "bolt", "cog"]])
    frame = pd.DataFrame({"sold": random.poisson(1, len(index))}, index.set_names(["date", "store", "item"]))
    frame.iloc[:6] = 1
    return frame.reset_index()


def test_long_form_and_days_without_a_row(tmp_path):
    frame = ledger()
    frame.to_csv(tmp_path / "all.csv", index=False)
    frame[frame["sold"] > 0].sample(frac=1, random_state=0).to_csv(tmp_path / "sold.csv", index=False)
    frame.loc[frame.index.repeat(frame["sold"])].assign(sold=1).to_csv(tmp_path / "tills.csv", index=False)
    whole, sold = read(tmp_path / "all.csv"), read(tmp_path / "sold.csv")
    tills = read(tmp_path / "tills.csv", series=["store", "item"], repeats="sum")
    assert whole.layout.reading.series == ["store", "item"] and "read as zero" in sold.notes[0]
    for data in (whole, sold, tills):
        found = {one.name: one.values.tolist() for one in data.panel.series}
        assert found == {
            f"{store}/{item}": rows["sold"].tolist() for (store, item), rows in frame.groupby(["store", "item"])
        }
    with pytest.raises(InputError, match=r"(?s)--series.*--repeats"):
        frame.drop(columns=["store", "item"]).to_csv(tmp_path / "mixed.csv", index=False)
        read(tmp_path / "mixed.csv")


def test_last_rows_with_an_empty_target_carry_the_future(saved):
    path = saved("t,sales,day,price\n1,3,,2.5\n2,4,Easter,2\n3,,,3\n4,,Whitsun,\n", "a.csv")
    [one] = read(path, known=["day", "price"]).panel.series
    assert one.values.tolist() == [3, 4]
    np.testing.assert_array_equal(one.known, [[0, 0, 0, 2.5], [1, 1, 0, 2], [0, 0, 0, 3], [1, 0, 1, np.nan]])


@pytest.mark.parametrize("ending", ["", "\n\n", "Total;5\n", "Source: a survey\n", "when;value\n", '2030;"x\n'])
def test_a_large_file_reads_as_a_small_one_does(saved, monkeypatch, ending):
    text = "Meter 7\n\n" + lines(range(300), header="when;value", separator=";").replace(".", ",") + ending
    path, found = saved(text.replace("\n", "\r\n"), "a.csv"), []
    for head_bytes in (10**6, 1000):
        monkeypatch.setattr(columnar, "HEAD_BYTES", head_bytes)
        try:
            found.append(outline(read(path)))
        except InputError as error:
            found.append(str(error))
    assert found[0] == found[1]


def test_a_return_in_a_ledger_leaves_its_absent_days_zero(tmp_path):
    frame = ledger().query("sold > 0")
    frame.assign(sold=frame["sold"].mask(frame.index == frame.index[50], -1)).to_csv(tmp_path / "a.csv", index=False)
    assert not any(np.isnan(one.values).any() for one in read(tmp_path / "a.csv").panel.series)


def test_a_list_of_single_sales_is_not_averaged_and_a_part_of_a_month_is_not_summed(saved):
    days = pd.date_range("2023-01-01", "2023-06-04").date
    path = saved(lines(np.repeat(days, 3), [1] * 3 * len(days)), "a.csv")
    with pytest.raises(InputError, match="--repeats sum"):
        read(path)
    assert read(path, repeats="sum", frequency="month").panel.series[0].values.tolist() == [93, 84, 93, 90, 93]


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_a_typed_date_beside_an_hour(tmp_path, suffix):
    times = pd.date_range("2023-01-01", periods=200, freq="h")
    frame = pd.DataFrame({"Date": times.normalize(), "Hour": times.hour, "load": np.sqrt(np.arange(200))})
    (frame.to_excel if suffix == "xlsx" else frame.to_parquet)(tmp_path / f"a.{suffix}", index=False)
    assert outline(read(tmp_path / f"a.{suffix}"))[:2] == (200, "hourly")


DAYS = pd.date_range("2023-01-02", periods=300)
MONTHS = pd.date_range("1960-01-01", periods=720, freq="MS")


@pytest.mark.parametrize(
    ("times", "header", "expected"),
    [
        (MONTHS.strftime("%b-%y"), "when", ("month starts", "1960-01-01")),
        (MONTHS.strftime("%Y,%m"), "Jahr,Monat", ("month starts", "1960-01-01")),
        (pd.date_range("2021-01-04", periods=150, freq="7D").strftime("%G%V"), "when", ("weekly", "2021-01-04")),
        (DAYS.tz_localize("Europe/Berlin").tz_convert("UTC"), "when", ("daily", "2023-01-02")),
        (range(1_700_360_000, 1_700_000_000, -3600), "counter", ("whole numbers, 3,600 apart", 1_700_003_600)),
        (
            DAYS[(DAYS.day_of_week < 6) | (DAYS == "2023-05-07")],
            "when",
            ("daily (Mon Tue Wed Thu Fri Sat)", "2023-01-02"),
        ),
    ],
)
def test_times_that_are_easily_misread(saved, times, header, expected):
    assert outline(read(saved(lines(times, header=f"{header},kWh"), "a.csv")))[1:3] == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lines(DAYS.strftime("%b %d")), "have no year"),
        (lines(DAYS.date).replace("2023-04-12", "2024-04-12"), 'line 102, has "2024-04-12"'),
        (lines(range(4), ["904", "1.206", "1.055", "871"]), "--decimal"),
    ],
    ids=["no year", "mistyped year", "thousands"],
)
def test_what_would_be_misread_is_refused(saved, text, message):
    with pytest.raises(InputError, match=message):
        read(saved(text, "a.csv"))


def test_products_that_hardly_overlap_stay_apart(saved):
    rows = [f"{day.date()},{'a' if day.month < 6 else 'b'}" for day in DAYS]
    assert [one.name for one in read(saved(lines(rows, header="date,product,sales"), "a.csv")).panel.series] == [
        "a",
        "b",
    ]


def test_units_under_the_header_bare_serial_dates_and_a_name_in_two_spellings(saved):
    plain = outline(read(saved(lines(DAYS.date), "a.csv")))
    assert outline(read(saved(lines(DAYS.date, header="when,value\n(day),(m3)"), "b.csv"))) == plain
    assert outline(read(saved(lines(range(44_928, 45_228), header="Date,value"), "c.csv"))) == plain
    rows = [f"{day.date()},{name}" for day in DAYS for name in ("Rye" if day.day == 1 else "rye", "white")]
    assert [one.name for one in read(saved(lines(rows, header="date,bread,value"), "d.csv")).panel.series] == [
        "rye",
        "white",
    ]
