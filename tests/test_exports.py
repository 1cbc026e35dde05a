"""Series as reports, spreadsheets and dashboards export them."""

import json
import time

import numpy as np
import pandas as pd
import pytest
from test_series import lines, outline, read

from seqflow.base.errors import InputError
from seqflow.jobs.forecaster.config import SeriesReading
from seqflow.jobs.forecaster.data import Layout
from seqflow.jobs.forecaster.prepared import read_series

MONTHS = pd.date_range("2019-01-01", periods=48, freq="MS")
QUARTERS = pd.date_range("2015-01-01", periods=24, freq="QS")
WEEKS = pd.date_range("2020-01-06", periods=120, freq="7D")
DAYS = pd.date_range("2023-01-01", periods=90)


def amounts(count, seed=0):
    return np.random.default_rng(seed).integers(400, 500, count)


def points(data):
    calendar = data.panel.calendar
    return {
        one.name: dict(zip(calendar.written(np.arange(one.start, one.end), one.name), one.values.tolist(), strict=True))
        for one in data.panel.series
    }


def dated(times, values):
    return dict(zip(times.strftime("%Y-%m-%d"), values, strict=True))


def read_like(path, trained):
    layout = Layout.from_json(json.loads(json.dumps(trained.layout.to_json())))
    return read_series([path], SeriesReading(), layout)


def rows(*cells):
    return "".join(",".join(map(str, row)) + "\n" for row in cells)


SAMPLES = {
    "total_foot": (90, "daily", "2024-02-01", 12614),
    "total_no_times": (60, "whole numbers", 1, 5395),
    "total_top": (90, "daily", "2024-03-01", 37492),
    "fiscal_quarters": (40, "quarter starts", "2015-01-01", 42641),
    "quarter_columns": (48, "quarter starts", "2012-01-01", 30747),
    "quarter_numbers": (44, "quarter starts", "2013-01-01", 20156),
    "week_53": (156, "weekly", "2021-01-03", 109117),
    "year_by_month": (300, "month starts", "2000-01-01", 24011),
    "serial_months": (60, "month starts", "2019-01-01", 48534),
    "year_dash_week": (120, "weekly", "2022-01-03", 25753),
    "week_ranges": (100, "weekly", "2022-01-03", 50020),
    "zone_names": (240, "hourly", "2023-10-24T01:00:00+01:00", 10571),
    "month_names": (60, "month starts", "2019-01-01", 13787),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_sample_exports(shared, name):
    found = outline(read(shared / "inputs/exports" / f"{name}.csv"))
    assert (*found[:3], found[-1]) == SAMPLES[name]


def test_sample_exports_with_more_to_say(shared):
    folder = shared / "inputs/exports"
    [fiscal] = points(read(folder / "fiscal_year_months.csv")).values()
    assert list(fiscal.values()) == pd.read_csv(folder / "fiscal_year_months.csv")["Sales"].tolist()
    assert list(fiscal)[-1] == "2024-06-01"
    assert [sum(one.values()) for one in points(read(folder / "wide_months.csv")).values()] == [4321, 2182, 7247]
    assert outline(read(folder / "partial_month_total.csv"))[3] == "2024-04-01"
    assert outline(read(folder / "falling_counts_return.csv"))[3] == "2024-05-19"


GERMAN = ["Jan.", "Feb.", "März", "Apr.", "Mai", "Juni", "Juli", "Aug.", "Sept.", "Okt.", "Nov.", "Dez."]
NAMES = {
    "de": " ".join(GERMAN),
    "fr": "janv. févr. mars avr. mai juin juil. août sept. oct. nov. déc.",
    "es": "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "pt": "jan fev mar abr mai jun jul ago set out nov dez",
    "it": "gen feb mar apr mag giu lug ago set ott nov dic",
    "nl": "jan feb mrt apr mei jun jul aug sep okt nov dec",
    "tr": "Ocak Şubat Mart Nisan Mayıs Haziran Temmuz Ağustos Eylül Ekim Kasım Aralık",
    "pl": "styczeń luty marzec kwiecień maj czerwiec lipiec sierpień wrzesień październik listopad grudzień",
    "hr": "siječanj veljača ožujak travanj svibanj lipanj srpanj kolovoz rujan listopad studeni prosinac",
    "ru": "январь февраль март апрель май июнь июль август сентябрь октябрь ноябрь декабрь",
}


@pytest.mark.parametrize("language", NAMES)
@pytest.mark.parametrize(
    ("times", "header", "spelling"),
    [
        (MONTHS, "x", "{name} {t.year}"),
        (MONTHS, "x", "{name}-{t:%y}"),
        (MONTHS, "Jahr,Monat", "{t.year},{name}"),
        (WEEKS, "x", "{t.day}. {name} {t.year}"),
    ],
)
def test_months_in_other_languages(saved, language, times, header, spelling):
    cells = [spelling.format(t=t, name=NAMES[language].split()[t.month - 1]) for t in times]
    values = amounts(len(times))
    assert points(read(saved(lines(cells, values, f"{header},v"), "a.csv"))) == {"v": dated(times, values)}


SPELLINGS = [
    *[
        (QUARTERS, "when", spelling)
        for spelling in (
            *("FY{t:%y} Q{q}", "Q{q} FY{t.year}", "FY{t:%y}Q{q}", "{q}Q{t:%y}", "Q{q}'{t:%y}", "{t.year} Qtr {q}"),
            *("T{q} {t.year}", "{q}. Quartal {t.year}", "{t.year}K{q}", "{t.year}.{q}", "{t.year}年第{q}季度"),
            *("{t.year}/{next} Q{q}", "{t:%b}-{end:%b %Y}", "{t:%b} - {end:%b %Y}"),
        )
    ],
    (QUARTERS, "Quarter", "{t.year}{q}"),
    (QUARTERS, "Perioden", "{t.year}KW0{q}"),
    *[(MONTHS, "Period", spelling) for spelling in ("0{t:%m}.{t.year}", "{t.year}0{t:%m}", "Month ended {t:%d %B %Y}")],
    (QUARTERS, "FY,Qtr", "FY{t:%y},{q}"),
    (QUARTERS, "Yr,Period", "{t:%y},{q}"),
    (QUARTERS, "Quartal,Geschäftsjahr", "{roman},{t.year}"),
    (QUARTERS, "Year,Quarter", "{t.year},{t:%b}-{end:%b}"),
    (MONTHS, "Year,Month", "{t:%Y,%m - %b}"),
    (WEEKS, "Week start,Week end", "{t:%F},{last:%F}"),
    (DAYS, "created_at", "{unix}"),
    (DAYS, "when", "{t:%F} UTC"),
    (QUARTERS[::2], "when", "{t.year}-S{half}"),
    (QUARTERS, "a,b", "{t.year},Q{q}"),
    (QUARTERS, "fiscal_year,fiscal_quarter", "{t.year}.0,{q}.0"),
    (MONTHS, "Year,Quarter,MonthNo", "{t.year},Q{q},{t.month}"),
    (MONTHS, "Year,Period", "{t.year},P{t:%m}"),
    (MONTHS, "Año,Mes", "{t.year},{t.month}"),
    (MONTHS, "when", "{t.year}年{t.month}月"),
    (MONTHS, "when", "{t:%B} de {t.year}"),
    (DAYS, "Year,Month,Day", "{t.year},{t:%b},{t.day}"),
    (DAYS, "when", '"{t:%A, %B} {t.day}th, {t.year}"'),
    *[
        (WEEKS, "Week", spelling)
        for spelling in (
            *("{t:%G-%V}", "{t:%G%V}", "{t:%V/%G}", "KW {t:%V/%G}", '"Week {t:%V, %G}"', "W{t:%V-%g}", "{t:%G-W%V-1}"),
            *("{t:%G} wk{t:%V}", "S{t:%V %G}", "w/c {t:%d %b %Y}", "Week of {t:%m/%d/%Y}", "{t:%F}/{last:%F}"),
            *("{t:%d.%m.%Y} – {last:%d.%m.%Y}", "{t:%m/%d/%y}-{last:%m/%d/%y}", "{t:%F} to {last:%F}"),
            *('"{t:%b %d} - {last:%b %d, %Y}"', "{t:%d.%m.}-{last:%d.%m.%Y}", "{t:%Y%m%d}-{last:%Y%m%d}"),
            *("{t:%d %b} - {last:%d %b %Y}", "Week {t:%V} ({t:%F} - {last:%F})", '"{short}"'),
        )
    ],
    (WEEKS, "ISO Year,Week Number", "{t:%G,%V}"),
    (WEEKS, "Jahr,KW", "{t:%G},KW{t:%V}"),
    *[(MONTHS, header, "{serial}") for header in ("Period", "Monat", "x")],
    *[(WEEKS, header, "{serial}") for header in ("Week ending", "Kalenderwoche", "Fecha")],
    *[(DAYS, header, "{serial}") for header in ("Day", "Time", "OrderDate")],
    *[(DAYS, "timestamp", spelling) for spelling in ("{unix}", "{unix}000", "{unix}.0")],
    (MONTHS, "time_ms", "{berlin}000"),
]


@pytest.mark.parametrize(("times", "header", "spelling"), SPELLINGS, ids=[f"{h} {s}" for _, h, s in SPELLINGS])
def test_spellings_of_a_period(saved, times, header, spelling):
    def spelt(t):
        last, end = t + pd.Timedelta(days=6), t + pd.DateOffset(months=2)
        short = f"{t:%b %d}-{last:{'%d' if t.month == last.month else '%b %d'}, %Y}"
        numbers = {"serial": (t - pd.Timestamp("1899-12-30")).days, "unix": int(t.timestamp())}
        numbers |= {"berlin": int(t.tz_localize("Europe/Berlin").timestamp()), "next": t.year % 100 + 1}
        numbers["half"] = t.month // 7 + 1
        roman = ["I", "II", "III", "IV"][t.quarter - 1]
        return spelling.format(t=t, q=t.quarter, last=last, end=end, short=short, roman=roman, **numbers)

    values = amounts(len(times))
    path = saved(lines(list(map(spelt, times)), values, f"{header},kWh"), "a.csv")
    assert points(read(path)) == {"kWh": dated(times, values)}


def test_amounts_are_not_taken_for_dates(saved):
    values = amounts(40) * 100
    found = read(saved(lines(values, values + 1, "Sales per month,Cost per day"), "a.csv"))
    assert [one.values.tolist() for one in found.panel.series] == [values.tolist(), (values + 1).tolist()]


@pytest.mark.parametrize(
    ("zone", "spelling"),
    [
        ("Europe/Berlin", "%Y-%m-%d %H:%M %Z"),
        ("America/New_York", "%m/%d/%Y %I:%M %p %Z"),
        ("Europe/London", "%a %b %d %H:%M:%S %Z %Y"),
        ("Europe/Dublin", "%F %T (%Z)"),
        ("Europe/Berlin", "%FT%T%z[Europe/Berlin]"),
        ("America/Chicago", "%a %b %d %Y %T GMT%z (Central Time)"),
        ("UTC", "%s000"),
    ],
)
def test_names_of_zones_and_unix_times(saved, zone, spelling):
    times = pd.date_range("2023-10-25", periods=400, freq="h", tz="UTC")
    cells = [t.tz_convert(zone).strftime(spelling.replace("%s", str(int(t.timestamp())))) for t in times]
    [found] = points(read(saved(lines(cells, amounts(400), "time,v"), "a.csv"))).values()
    assert {pd.Timestamp(t): value for t, value in found.items()} == dict(zip(times, amounts(400), strict=True))


@pytest.mark.parametrize("first", [4, 7, 10])
@pytest.mark.parametrize("spelling", ["{end},{t:%b}", "FY{end},{t.month}", "{start}/{end},{t:%B}"])
@pytest.mark.parametrize("way", [1, -1])
def test_a_fiscal_year_keeps_its_order_also_in_a_later_file(saved, first, spelling, way):
    times, values = pd.date_range(f"2018-{first}-01", periods=38, freq="MS"), amounts(38)
    cells = [spelling.format(t=t, start=2018 + place // 12, end=2019 + place // 12) for place, t in enumerate(times)]
    data = read(saved(lines(cells[:36][::way], values[:36][::way], "Year,Month,v"), "a.csv"))
    assert points(data) == {"v": dated(times[:36], values[:36])}
    later = read_like(saved(lines(cells[36:], values[36:], "Year,Month,v"), "b.csv"), data)
    assert points(later) == {"v": dated(times[36:], values[36:])}


def test_the_user_says_when_a_fiscal_year_starts(saved):
    path = saved(lines([f"FY{t:%y} Q{t.quarter}" for t in QUARTERS]), "a.csv")
    assert "--fiscal-start" in read(path).notes[0]
    assert outline(read(path, fiscal_start=7))[2] == "2014-07-01"
    assert outline(read(path, fiscal_start=4, fiscal_name="start"))[2] == "2015-04-01"
    path = saved(lines(sorted(MONTHS.strftime("FY%y,%b")), header="Year,Month,v"), "b.csv")
    with pytest.raises(InputError, match="--fiscal-start"):
        read(path)
    assert outline(read(path, fiscal_start=7))[:3] == (48, "month starts", "2018-07-01")
    years = [f"{year}-{(year + 1) % 100:02}" for year in range(2000, 2012)]
    assert outline(read(saved(lines(years), "c.csv")))[:3] == (12, "year starts", "2000-01-01")


@pytest.mark.parametrize("count", ["%U", "%W", "WEEKNUM"])
def test_a_week_that_new_year_splits_is_added_up(saved, count):
    days = pd.date_range("2019-01-07" if count == "%W" else "2019-01-06", periods=7 * 200)
    weeks = days.strftime(count.replace("WEEKNUM", "%U")).astype(int) + (count == "WEEKNUM")
    sums = pd.Series(10, days).groupby([days.year, weeks]).sum()
    path = saved(lines([f"{year},{week}" for year, week in sums.index], sums, "Year,Week,v"), "a.csv")
    [found] = points(read(path)).values()
    assert list(found.values()) == [70] * 200 and min(found) in ("2019-01-06", "2019-01-07")


def test_week_53_is_never_averaged_with_week_1(saved):
    cells = [f"{year},{week}" for year in (2021, 2022, 2023) for week in range(1, 54)]
    with pytest.raises(InputError, match="week 53"):
        read(saved(lines(cells, amounts(159), "Year,Week,v"), "a.csv"))
    retail = [f"{year},{week}" for year in (2022, 2023, 2024) for week in range(1, 53 + (year == 2023))]
    [one] = read(saved(lines(retail, amounts(157), "Year,Week,v"), "b.csv")).panel.series
    assert one.values.tolist() == amounts(157).tolist()


@pytest.mark.parametrize("label", ["Total", "Grand total", "Summe", "Итого", "合計", "", "Everything"])
@pytest.mark.parametrize("at", [0, 48])
@pytest.mark.parametrize("times", [MONTHS.strftime("%Y-%m"), range(1, 49)])
def test_a_total_is_no_point(saved, label, at, times):
    cells = list(zip(times, amounts(48), strict=True))
    cells.insert(at, (label, amounts(48).sum()))
    [one] = read(saved(rows(("Batch", "v"), *cells), "a.csv")).panel.series
    assert one.values.tolist() == amounts(48).tolist()


@pytest.mark.parametrize("label", ["{} Total", "Subtotal", "", "{}", "{}-12", None])
@pytest.mark.parametrize("above", [False, True])
def test_subtotals_are_no_points(saved, label, above):
    cells = [("when", "v")]
    for year, values in pd.Series(amounts(48), MONTHS).groupby(MONTHS.year):
        block = [(f"{t:%Y-%m}", value) for t, value in values.items()]
        total = [((label or "").format(year), values.sum())]
        cells += total + block if above else block + total
    cells = [row[1:] for row in cells] if label is None else [*cells, ("Grand Total", amounts(48).sum())]
    [one] = read(saved(rows(*cells), "a.csv")).panel.series
    assert one.values.tolist() == amounts(48).tolist()


def test_a_total_of_distinct_users_is_less_than_the_sum(saved):
    text = lines(["", *DAYS.date], [9000, *amounts(90)], "Date,Users")
    assert points(read(saved(text, "a.csv"))) == {"Users": dated(DAYS, amounts(90))}


def test_a_spike_is_not_a_total(saved):
    for values in ([*amounts(40), 9000], [0, 1, 0, 1, 0, 0, 1, 3], 2 ** np.arange(20), [1, 1, 2] * 9):
        assert read(saved(lines(range(len(values)), values), "a.csv")).panel.series[0].values.tolist() == list(values)


SHOP = pd.DataFrame({name: amounts(48, seed) for seed, name in enumerate(["Kettle", "Colgate Total", "Mat"])}, MONTHS)
SOLD = {name: dated(MONTHS, values) for name, values in SHOP.items()}


@pytest.mark.parametrize("kind", ["each series", "each series, unlabelled", "each time", "pivot", "column"])
def test_totals_of_several_series(saved, kind):
    cells = [("Month", "Product", "Units")]
    for name, values in SHOP.items():
        cells += [(t.date(), name, value) for t, value in values.items()]
        when = {"each series": ("Total", name), "each series, unlabelled": ("", name), "pivot": ("", f"{name} Total")}
        cells += [(*when[kind], values.sum())] if kind in when else []
    cells += [(t.date(), "All", value) for t, value in SHOP.sum(axis=1).items() if kind == "each time"]
    text = SHOP.assign(Gesamt=SHOP.sum(axis=1)).to_csv(index_label="Month") if kind == "column" else rows(*cells)
    assert points(read(saved(text, "a.csv"))) == SOLD


@pytest.mark.parametrize("heading", ["%b-%y", "%Y-%m", "%d/%m/%Y", "%Y%m", "%B %Y", "Sales %Y-%m", "serial", "typed"])
@pytest.mark.parametrize("is_untidy", [False, True])
def test_a_column_for_each_month(saved, tmp_path, heading, is_untidy):
    wide = SHOP.T.rename_axis("Product")
    if heading != "typed":
        wide.columns = (MONTHS - pd.Timestamp("1899-12-30")).days if heading == "serial" else MONTHS.strftime(heading)
    if is_untidy:
        wide.columns = wide.columns.astype(object)
        wide.insert(12, "FY2019", wide.iloc[:, :12].sum(axis=1))
        wide["Total"] = SHOP.sum()
        wide.loc["Total"] = wide.sum()
    if heading == "typed":
        wide.to_excel(path := tmp_path / "a.xlsx")
    else:
        path = saved("Units sold\n\n" * is_untidy + wide.to_csv(), "a.csv")
    assert points(read(path)) == SOLD


def test_a_later_wide_file_may_have_one_column(saved):
    wide = SHOP.T.rename_axis("Product").set_axis(MONTHS.strftime("%Y-%m"), axis=1)
    later = read_like(saved(wide.iloc[:, -1:].to_csv(), "b.csv"), read(saved(wide.iloc[:, :-1].to_csv(), "a.csv")))
    assert points(later) == {name: dated(MONTHS[-1:], values[-1:]) for name, values in SHOP.items()}


@pytest.mark.parametrize(
    ("times", "parts"),
    [
        (MONTHS, GERMAN),
        (MONTHS, range(1, 13)),
        (QUARTERS, ["Q1", "Q2", "Q3", "Q4"]),
        (MONTHS.shift(-6), MONTHS[6:18].strftime("%b")),
    ],
)
@pytest.mark.parametrize("is_turned", [False, True])
def test_a_row_or_a_column_for_each_year(saved, times, parts, is_turned):
    values = amounts(len(times))
    years = pd.Index(range(times[-1].year + 1 - len(times) // len(parts), times[-1].year + 1), name="Year")
    wide = pd.DataFrame(values.reshape(len(years), -1), years, pd.Index(parts, name="Period"))
    wide["Total"] = wide.sum(axis=1)
    assert points(read(saved((wide.T if is_turned else wide).to_csv(), "a.csv"))) == {"value": dated(times, values)}


def test_other_wide_tables(saved):
    backwards = rows((*GERMAN[::-1], "Jahr"), *((*amounts(48).reshape(4, 12)[n, ::-1], 2019 + n) for n in range(4)))
    assert points(read(saved(backwards, "h.csv"))) == {"value": dated(MONTHS, amounts(48))}
    with_units = rows(("Item", *MONTHS.date), ("", *["kg"] * 48), *((name, *values) for name, values in SHOP.items()))
    assert points(read(saved(with_units, "i.csv"))) == SOLD
    years = rows(("Country", "Code", *range(1990, 2020)), ("Peru", "PE", *amounts(30)), ("Chad", "TD", *amounts(30, 1)))
    assert points(read(saved(years, "a.csv")))["Chad"] == dict(zip(range(1990, 2020), amounts(30, 1), strict=True))
    weeks = rows(("SKU", *WEEKS.strftime("%G-W%V")), *((1000 + seed, *amounts(120, seed)) for seed in range(3)))
    assert points(read(saved(weeks, "b.csv")))["1002"] == dated(WEEKS, amounts(120, 2))
    top = ("", *(t.year if t.month == 1 else "" for t in MONTHS)), ("Product", *MONTHS.strftime("%b"))
    assert points(read(saved(rows(*top, *((name, *values) for name, values in SHOP.items())), "c.csv"))) == SOLD
    hours = rows(("Date", *(f"{hour:02}:00" for hour in range(24))), *((t.date(), *amounts(24)) for t in DAYS))
    assert outline(read(saved(hours, "d.csv")))[:2] == (90 * 24, "hourly")
    counted = rows(("Item", *(f"Week {n}" for n in range(1, 61))), ("a", *amounts(60)), ("b", *amounts(60, 1)))
    assert points(read(saved(counted, "f.csv")))["b"] == dict(enumerate(amounts(60, 1), start=1))
    values = np.r_[amounts(41), [0] * 7].reshape(4, 12)
    to_come = rows(("Year", *GERMAN), *((2019 + place, *year) for place, year in enumerate(values)))
    assert points(read(saved(to_come, "g.csv"))) == {"value": dated(MONTHS[:41], amounts(41))}
    meters = rows(("Date", 2001, 2002, 2003), *((t.date(), 5, 6, 7) for t in DAYS))
    assert list(points(read(saved(meters, "e.csv"), header="yes"))) == ["2001", "2002", "2003"]


def seasonal(count, noise, seed=0, season=12):
    wave = 1 + 0.25 * np.sin(2 * np.pi * np.arange(count) / season)
    return np.round(3000 * wave * np.maximum(1 + noise * np.random.default_rng(seed).normal(size=count), 0.02))


@pytest.mark.parametrize(("times", "season"), [(MONTHS, 12), (QUARTERS, 4), (WEEKS, 52), (DAYS, 7)])
@pytest.mark.parametrize("share", [0, 0.1, 0.4])
def test_an_incomplete_last_period_is_left_out(saved, times, season, share):
    values = seasonal(len(times), 0.04, season=season)
    values[-1] *= share
    path = saved(lines(times.date, values), "a.csv")
    data = read(path)
    assert points(data) == {"value": dated(times[:-1], values[:-1])}
    assert "may be incomplete" in data.notes[0] and "--last-period keep" in data.notes[0]
    assert points(read(path, last_period="keep")) == {"value": dated(times, values)}


def test_an_export_is_cut_off_for_all_series_at_once(saved):
    for cut, length in ((["Mat"], 48), (list(SHOP), 47)):
        shop = SHOP.copy()
        shop.loc[MONTHS[-1], cut] = 50
        assert set(read(saved(shop.to_csv(index_label="Month"), "a.csv")).panel.lengths) == {length}


def test_real_low_values_stay(saved):
    plain = seasonal(48, 0.04)
    slump, closed = plain * np.r_[np.ones(45), 0.6, 0.4, 0.2], plain * np.where(MONTHS.month == 12, 0.2, 1)
    noisy = [seasonal(48, noise, seed) for noise in (0.1, 0.2, 0.35) for seed in range(30)]
    counts = [np.random.default_rng(seed).poisson(3, 48) for seed in range(30)]
    for values in (slump, closed, *noisy, *counts):
        assert outline(read(saved(lines(MONTHS.date, values), "a.csv")))[0] == 48
    assert outline(read(saved(lines(MONTHS.date, [*plain[:-1], 500], "Month,Price"), "a.csv")))[0] == 48
    assert outline(read(saved(lines(MONTHS.date, plain), "a.csv"), last_period="drop"))[0] == 47


@pytest.mark.parametrize(("times", "days"), [(WEEKS, (0, 2, 6)), (MONTHS, (0, 14, 24))])
def test_each_series_may_have_its_own_day(saved, times, days):
    own = {f"s{day}": dated(times + pd.Timedelta(days=day), amounts(len(times), day)) for day in days}
    cells = [(t, name, value) for name, values in own.items() for t, value in values.items()]
    assert points(read(saved(rows(("date", "store", "sales"), *cells), "a.csv"))) == own


@pytest.mark.parametrize(("times", "early", "late"), [(WEEKS, 0, 4), (WEEKS, -2, 2), (MONTHS, -3, 3), (MONTHS, -1, 5)])
def test_readings_that_wander_keep_their_steps(saved, times, early, late):
    taken = times + pd.to_timedelta(np.random.default_rng(0).integers(early, late + 1, len(times)), "D")
    [found] = points(read(saved(lines(taken.date, amounts(len(times))), "a.csv"))).values()
    assert list(found.values()) == amounts(len(times)).tolist()
    assert abs(pd.to_datetime(list(found)) - times).max().days <= (4 if times is WEEKS else 0)


@pytest.mark.parametrize("frequency", ["WOM-1FRI", "WOM-3WED", "LWOM-THU", "4W-MON"])
def test_a_weekday_of_the_month_goes_on(saved, frequency):
    times = pd.date_range("2019-01-01", periods=60, freq=frequency)
    panel = read(saved(lines(times[:48].date), "a.csv")).panel
    assert panel.calendar.written(panel.series[0].start + np.arange(60)) == list(times.strftime("%Y-%m-%d"))


def test_a_few_rows_do_not_become_millions_of_zeros(saved):
    began, path = time.monotonic(), saved(lines([*range(300), 63_000_000]), "a.csv")
    with pytest.raises(InputError, match="301 rows for 63,000,001 steps"):
        read(path, absent="zero")
    assert time.monotonic() - began < 5


def compact(years, with_quarters):
    cells = [("Row Labels", "Sum of Sales")]
    for year in years:
        values = amounts(48).reshape(4, 12)[year - 2019]
        cells.append((year, values.sum()))
        for month, value in enumerate(values):
            cells += [(f"Qtr{month // 3 + 1}", values[month : month + 3].sum())] * (with_quarters and month % 3 == 0)
            cells.append((f"{MONTHS[month]:%b}", value))
    return rows(*cells, ("Grand Total", amounts(48).sum()))


@pytest.mark.parametrize("with_quarters", [False, True])
def test_a_compact_pivot_is_dated_also_in_a_later_file(saved, with_quarters):
    data = read(saved(compact([2019, 2020, 2021], with_quarters), "a.csv"))
    assert points(data) == {"Sum of Sales": dated(MONTHS[:36], amounts(48)[:36])}
    later = read_like(saved(compact([2022], with_quarters), "b.csv"), data)
    assert points(later) == {"Sum of Sales": dated(MONTHS[36:], amounts(48)[36:])}


def test_a_label_that_is_written_once_holds_for_the_rows_under_it(saved):
    above, beside = [("Row Labels", "Units")], [("Product", "Month", "Units")]
    for name, values in SHOP.drop(columns="Colgate Total").items():
        above += [(name, values.sum()), *((t.date(), value) for t, value in values.items())]
        beside += [(name * (t == MONTHS[0]), t.date(), value) for t, value in values.items()]
        beside.append((f"{name} Total", "", values.sum()))
    for cells in (above, beside):
        assert points(read(saved(rows(*cells), "a.csv"))) == {name: SOLD[name] for name in ("Kettle", "Mat")}
    by_month = [(t.date() if name == "Kettle" else "", name, SHOP[name][t]) for t in MONTHS for name in SHOP]
    assert points(read(saved(rows(("Month", "Product", "Units"), *by_month), "b.csv"))) == SOLD


@pytest.mark.parametrize(
    ("header", "spelling"), [("Time,Zone", "%F %R,%Z"), ("Date,Time,tz", "%F,%R,%Z"), ("Time,Offset", "%F %R,%z")]
)
def test_a_zone_in_a_column_of_its_own(saved, header, spelling):
    times = pd.date_range("2023-10-25", periods=240, freq="h", tz="UTC")
    cells = times.tz_convert("Europe/Berlin").strftime(spelling)
    [found] = points(read(saved(lines(cells, amounts(240), f"{header},v"), "a.csv"))).values()
    assert {pd.Timestamp(t): value for t, value in found.items()} == dict(zip(times, amounts(240), strict=True))


def test_regions_are_not_time_zones(saved):
    times = pd.date_range("2023-10-25", periods=60, freq="h")
    cells = [(t, zone, value) for zone in ("EAST", "WEST") for t, value in zip(times, amounts(60), strict=True)]
    assert list(points(read(saved(rows(("Time", "Zone", "MW"), *cells), "a.csv")))) == ["EAST", "WEST"]


def test_an_hour_may_be_a_range(saved):
    times = pd.date_range("2023-03-01", periods=96, freq="h")
    cells = [f"{t:%F,%R}-{t + pd.Timedelta(hours=1):%R}" for t in times]
    found = outline(read(saved(lines(cells, amounts(96), "Date,Interval,v"), "a.csv")))
    assert found[:3] == (96, "hourly", "2023-03-01T00:00:00")


@pytest.mark.parametrize(("time_mark", "value_mark"), [(" (p)", ""), (" [r]", ""), ("*", "*"), ("", " p")])
def test_provisional_figures_are_points(saved, time_mark, value_mark):
    cells = [(f"{t:%b %Y}", value) for t, value in zip(MONTHS, amounts(48), strict=True)]
    cells[-2:] = [(f"{t}{time_mark}", f"{value}{value_mark}") for t, value in cells[-2:]]
    assert points(read(saved(rows(("Month", "v"), *cells), "a.csv"))) == {"v": dated(MONTHS, amounts(48))}


def test_a_title_and_footnotes_in_the_column_of_years(saved):
    body = "".join(f"{t.year};{GERMAN[t.month - 1]};{value}\n" for t, value in zip(MONTHS, amounts(48), strict=True))
    text = f"Tabelle: 45212\nUmsatz;;\n;;EUR\n{body}__________\n© Statistisches Amt, 2023\n"
    assert list(points(read(saved(text, "a.csv"))).values()) == [dated(MONTHS, amounts(48))]


def test_what_only_looks_like_a_total_stays(saved):
    def values(text, **options):
        return [one.values.tolist() for one in read(saved(text, "a.csv"), **options).panel.series]

    sold = amounts(48).tolist()
    for ending in ([*sold[:-1], sum(sold[:-1])], [0] * 40 + [1, 0, 1, 1, 1, 1, 0, 5]):
        assert values(lines(MONTHS.date, ending)) == [ending]
    products = {"Total Care": sold, "Rye": sold[::-1]}
    cells = [(t.date(), name, own[place]) for place, t in enumerate(MONTHS) for name, own in products.items()]
    assert values(rows(("Month", "Product", "Units"), *cells)) == [sold, sold[::-1]]
    undated = [row for value in sold for row in (("Total Care", value), ("Rye", 7))]
    assert values(rows(("Product", "Units"), *undated), series=["Product"]) == [sold, [7] * 48]
    remarks = [(value, "rain all day" if place in (5, 40) else f"r{place}") for place, value in enumerate(sold)]
    assert values(rows(("Units", "Note"), *remarks), time=["none"]) == [sold]
    assert values(rows(("Total area", *MONTHS.date), ("North", *sold), ("South", *sold))) == [sold, sold]
    assert values(lines([*range(1, 49), "Max", "Count"], [*sold, max(sold), 48], "Batch,v")) == [sold]


def test_an_average_beside_a_total_is_no_series(saved):
    wide = SHOP.assign(Total=SHOP.sum(axis=1), Average=SHOP.mean(axis=1)).T.rename_axis("Product")
    assert points(read(saved(wide.to_csv(), "a.csv"))) == SOLD


def test_small_counts_and_stock_may_end_low(saved):
    demand = [1, 3, 2, 2] * 11 + [0] * 4
    assert points(read(saved(rows(("Part", *MONTHS.date), ("x", *demand)), "a.csv"))) == {
        "value": dated(MONTHS, demand)
    }
    assert outline(read(saved(lines(MONTHS.date, [*amounts(47), 100], "Month,Stock on hand"), "b.csv")))[0] == 48
