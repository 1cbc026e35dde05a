"""What a planner needs of a forecaster: short series, quantiles, totals, ids, holidays and planned prices."""

import datetime
import zipfile
from functools import partial

import holidays
import numpy as np
import openpyxl
import pandas as pd
import pytest
from fitting import reopened
from test_forecaster import fit_frame, scores, shop

from seqflow.base.errors import InputError
from seqflow.jobs.forecaster import local
from seqflow.jobs.forecaster.holidays import holiday_code
from seqflow.serving.answers import write_answers
from seqflow.serving.predictor import Predictor
from seqflow.sources.catalogue import CATALOGUE

WEEKS = pd.date_range("2022-01-03", periods=128, freq="7D")


@pytest.fixture
def fitted(tmp_path):
    return partial(fit_frame, tmp_path, without="network")


def chain(shared_noise=0.0, seed=0):
    """Six stores and five brands, with skewed sales. The last eight weeks are a plan."""
    random = np.random.default_rng(seed)
    frame = pd.MultiIndex.from_product(
        [range(1, 7), ["a", "b", "c/d", "e", "f"], WEEKS], names=["store", "brand", "week"]
    ).to_frame(index=False)
    frame["deal"], frame["price"] = 1 * (random.random(len(frame)) < 0.2), random.uniform(2, 3, len(frame)).round(2)
    noise = random.normal(0, 0.35, len(frame)) + shared_noise * np.tile(random.normal(size=len(WEEKS)), 30)
    frame["truth"] = (900 * frame["store"] * 4 ** frame["deal"] * frame["price"] ** -2 * np.exp(noise)).round()
    return frame.assign(sales=frame["truth"].where(frame["week"] < WEEKS[-8]))


CHAIN = {"series": ["store", "brand"], "target": "sales", "known": ["deal", "price"], "horizon": 8}


@pytest.fixture(scope="module")
def planner(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("chain")
    return Predictor(reopened(fit_frame(scratch, chain(), without="network", **CHAIN)[0], scratch))


def test_a_new_product_goes_on_rising_alone_or_in_a_panel_and_says_what_was_tested(fitted):
    new = pd.DataFrame(
        {"date": pd.date_range("2024-07-14", periods=5), "product": "new", "sales": [500, 900, 1400, 1900, 2400]}
    )
    alone, trained = fitted(new, horizon=4)
    assert "only 1 value could be tested, up to 1 step ahead" in trained.evaluate()["headline"]
    for model in (alone, fitted(pd.concat([shop().drop(columns="promotion"), new]), horizon=4, use="ridge")[0]):
        found = [row["forecast"] for row in Predictor(model).predict()[-4:]]
        assert 2500 < found[0] < found[-1] < 4500


def test_two_years_of_months_give_a_third_with_its_season(fitted):
    months = np.arange(36)
    values = (100 + months) * (1 + 0.3 * np.sin(months * np.pi / 6)) + np.random.default_rng(0).normal(0, 3, 36)
    model, trained = fitted(
        pd.DataFrame({"month": pd.date_range("2022-01", periods=24, freq="MS"), "sales": values[:24]}), horizon=12
    )
    found = pd.DataFrame(Predictor(model).predict())
    assert np.abs(found["forecast"] / values[24:] - 1).mean() < 0.08
    assert "up to 6 steps ahead" in trained.evaluate()["headline"] and model.weights.keys() >= {"ets", "theta"}


def test_a_member_that_needs_windows_is_refused_by_name_on_short_data(tmp_path):
    with pytest.raises(InputError, match=r"network was left out.*too short"):
        fit_frame(tmp_path, pd.DataFrame({"sales": [5, 9, 14, 19, 24]}), use="network", horizon=4)
    with pytest.raises(InputError, match="3 points that are needed"):
        fit_frame(tmp_path, pd.DataFrame({"month": ["2024-01", "2024-02"], "sales": [5, 9]}))


def test_quantiles_hold_their_share_are_skewed_never_cross_and_widen_in_a_promotion(planner):
    rows, plan = planner.predict(quantiles=[0.9, 0.01, 0.1, 0.5, 0.999]), chain().query("sales.isna()")
    found = pd.DataFrame([row["quantiles"] for row in rows])
    assert list(found) == ["0.01", "0.1", "0.5", "0.9", "0.999"] and (found.diff(axis=1).fillna(0) >= 0).all(axis=None)
    assert (found["0.1"] > 0).all() and found["0.9"].tolist() == [row["upper"] for row in rows]
    held = [(plan["truth"].to_numpy() <= found[level]).mean() for level in ("0.1", "0.5", "0.9")]
    assert held == pytest.approx([0.1, 0.5, 0.9], abs=0.07)
    assert (found["0.9"] - found["0.5"]).sum() > 1.25 * (found["0.5"] - found["0.1"]).sum()
    widths = (found["0.9"] - found["0.1"]).groupby(plan["deal"].to_numpy()).mean()
    assert widths[1] > 2.5 * widths[0]
    with pytest.raises(InputError, match="For 90%, give"):
        planner.predict(quantiles=[90])


def test_ids_keep_their_columns_and_a_workbook_its_dates(planner, tmp_path):
    for data in ([""], chain()):
        rows = planner.predict(data)
        assert {(row["store"], row["brand"]) for row in rows if row["series"] == "2/c/d"} == {("2", "c/d")}
    inputs, answers = planner.stream([""], quantiles=0.9)
    write_answers(answers, inputs, tmp_path / "plan.xlsx", as_json=False, alone=False)
    header, first = list(openpyxl.load_workbook(tmp_path / "plan.xlsx").active.values)[:2]
    assert header == ("series", "time", "forecast", "lower", "upper", "store", "brand", "quantile_0.9")
    assert first[:2] == ("1/a", datetime.datetime(2024, 4, 22))


@pytest.mark.parametrize("by", [["store"], ["Brand"], ["all"], ["store", "brand"]])
def test_totals_are_the_sums_of_their_parts(planner, by):
    parts, totals = (pd.DataFrame(planner.predict(**options)) for options in ({}, {"total_by": by}))
    keys = [*(name.lower() for name in by if name != "all"), "time"]
    summed, totals = parts.groupby(keys)[["forecast", "lower", "upper"]].sum(), totals.set_index(keys).sort_index()
    assert totals["forecast"].to_numpy() == pytest.approx(summed["forecast"].to_numpy(), abs=1e-6)
    ratio = (totals["upper"] - totals["lower"]).sum() / (summed["upper"] - summed["lower"]).sum()
    assert ratio == pytest.approx(1, abs=1e-3) if len(by) == 2 else ratio < 0.7
    with pytest.raises(InputError, match='Did you mean "store"'):
        planner.predict(total_by="stores")


@pytest.mark.parametrize("shared_noise", [0, 0.4])
def test_totals_intervals_hold_whether_or_not_the_parts_move_together(fitted, shared_noise):
    held = []
    for seed in range(4):
        frame = chain(shared_noise, seed)
        totals = pd.DataFrame(Predictor(fitted(frame, use="theta", **CHAIN)[0]).predict(total_by="store"))
        actual = frame.query("sales.isna()").groupby(["store", "week"])["truth"].sum().to_numpy()
        held.append(((totals["lower"] <= actual) & (actual <= totals["upper"])).mean())
    assert 0.68 < np.mean(held) < 0.92


def test_a_total_of_parts_that_end_apart_is_refused_and_so_is_a_plan_without_prices(planner):
    frame = chain()
    frame.loc[120, "sales"] = 500
    with pytest.raises(InputError, match="1/a runs to 2024-04-22"):
        planner.predict(frame, total_by="all")
    with pytest.raises(InputError, match="needs price for"):
        planner.predict(chain().query("sales.isna()").assign(price=np.nan))


def test_short_series_may_turn_negative_have_a_gap_or_start_with_zeros(fitted):
    def first(values):
        frame = pd.DataFrame({"week": WEEKS[: len(values)], "value": values})
        return Predictor(fitted(frame, last_period="keep")[0]).predict()[0]["forecast"]

    assert first([40, 35, 30, 22, 15, 9, 4, 1, -20, -45]) < -20 and 12 < first([10, 11, 12, 13, np.nan, 15]) < 18
    assert first([0] * 20 + [500, 900, 1400, 1900, 2400]) > 1900


def test_a_series_that_lacks_its_last_weeks_is_forecast_for_the_same_weeks(fitted):
    frame = chain()
    frame = frame.drop(frame.query("store == 1 and brand == 'a' and week in @WEEKS[-10:-8]").index)
    predictor = Predictor(fitted(frame, use="theta", **CHAIN)[0])
    for data in ([""], frame, ["1/a"]):
        assert {row["time"] for row in predictor.predict(data)} == set(WEEKS[-8:].strftime("%Y-%m-%d"))


@pytest.mark.parametrize(
    ("column", "factor"), [("price", 100), ("price", 0.01), ("price", -9), ("price", 0), ("deal", 100)]
)
def test_a_plan_in_other_units_is_refused_by_name(planner, column, factor):
    plan = chain().query("sales.isna()")
    plan = plan.assign(**{column: plan[column].mask(plan["store"] == 3, factor * plan[column])})
    with pytest.raises(InputError, match=rf'(?s)Column "{column}" is .* for 3/.*--extrapolate'):
        planner.predict(plan)
    assert len(planner.predict(plan, extrapolate=True)) == len(planner.predict(chain().assign(price=1.5))) == 240


@pytest.mark.parametrize("member", ["ets", "theta"])
def test_holidays_are_learnt_each_by_its_name(fitted, member):
    days, names = pd.date_range("2021-01-01", "2024-03-24"), holidays.country_holidays("DE", language="en_US")
    factors = [{None: 1, "Good Friday": 3}.get(names.get(day), 0.3) for day in days]
    frame = pd.DataFrame({"date": days, "sales": np.random.default_rng(0).poisson(200 * np.array(factors))})
    found = {
        row["time"]: row["forecast"] for row in Predictor(fitted(frame, use=member, holidays="Germany")[0]).predict()
    }
    assert [found[day] for day in ("2024-03-27", "2024-03-29", "2024-04-01")] == pytest.approx([200, 600, 60], rel=0.3)


def test_a_country_is_named_in_any_usual_way_and_needs_dates(fitted):
    assert [holiday_code(name) for name in ("us", "United States", "DEU", "de-by")] == ["US", "US", "DE", "DE-BY"]
    for name, message in (("Germny", 'Did you mean "Germany"'), ("DE-XX", "BW, BY")):
        with pytest.raises(InputError, match=message):
            holiday_code(name)
    with pytest.raises(InputError, match="needs dates"):
        fitted(pd.DataFrame({"sales": range(50)}), holidays="US")


def test_rare_sales_keep_their_total_unless_a_median_is_asked_for(fitted):
    frame = shop(days=200, products=26).drop(columns="promotion")
    frame["sales"] = np.random.default_rng(0).poisson(0.2, len(frame)) * 3
    (mean, trained), (median, _) = fitted(frame), fitted(frame, metric="mase")
    assert "intermittent" in mean.weights and abs(scores(trained)["bias"]) < 0.12
    assert np.mean([row["forecast"] for row in Predictor(median).predict()]) < 0.03


def test_one_spike_decides_nothing(fitted):
    frame = shop(days=300, products=4).drop(columns="promotion")
    spiked = frame.assign(sales=frame["sales"].mask(frame.index == 269, 1e6))  # the last day of validation
    plain, other = (fitted(one, horizon=7)[0] for one in (frame, spiked))
    assert other.frame == plain.frame and other.weights == pytest.approx(plain.weights, abs=0.1)


def test_a_large_panel_is_judged_on_a_sample_and_forecast_whole(fitted, monkeypatch):
    monkeypatch.setattr(local, "MOST_VALUES", 1000)
    model, trained = fitted(shop(products=20).drop(columns="promotion"), use="ets")
    found = trained.evaluate()
    assert found["test_size"]["series"] == 5 and "a sample" in found["details"]["notes"][-1]
    assert np.isfinite([row["forecast"] for row in Predictor(model).predict()]).sum() == 20 * 14


def test_the_monash_archives_files_become_tables(tmp_path):
    with zipfile.ZipFile(tmp_path / "m3.zip", "w") as archive:
        values = ",".join(map(str, range(10)))
        archive.writestr(
            "m3.tsf",
            f"# M3\r\n@frequency quarterly\r\n@data\r\n"
            f"T1:1984-01-01 00-00-00:{values}\r\nT2:1984-01-01 00-00-00:1,?\r\n",
        )
    for split, expected in (("train", ["2019-10-01", "2020-01-01"]), ("test", ["2020-04-01", "2020-07-01"])):
        CATALOGUE["m3-quarterly"].repack(tmp_path / "m3.zip", split, tmp_path / "table.csv.gz")
        table = pd.read_csv(tmp_path / "table.csv.gz")
        assert set(table["series"]) == {"N0646"} and table["time"][:2].tolist() == expected
