"""The forecaster, without Prefect or MLflow."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from fitting import fit, reopened

from seqflow.base.devices import present_devices
from seqflow.base.errors import InputError
from seqflow.jobs.forecaster.answering import cautions
from seqflow.jobs.forecaster.forecasts import Forecasts
from seqflow.serving.predictor import Predictor
from seqflow.sources.series_sets import sine, wide_to_long


def fit_forecaster(scratch, path, **settings):
    """The model, and all else that was made."""
    trained = fit("forecaster", path, scratch, **settings)
    return trained.model, trained


def shop(days=200, products=3, seed=0):
    random, dates = np.random.default_rng(seed), pd.date_range("2024-01-01", periods=days)
    promotion = random.random((products, days)) < 0.2
    mean = 4.0 ** np.arange(products)[:, None] % 61 * (5 + 2 * (dates.day_of_week >= 5)) * (1 + promotion)
    columns = {"date": np.tile(dates, products), "product": np.repeat(list(map(chr, range(97, 97 + products))), days)}
    return pd.DataFrame(columns | {"sales": random.poisson(mean).ravel() + 0.0, "promotion": promotion.ravel() * 1})


def fit_frame(scratch, frame, **settings):
    frame.to_csv(scratch / "series.csv", index=False)
    return fit_forecaster(scratch, scratch / "series.csv", **{"preset": "debug"} | settings)


@pytest.fixture
def fitted(tmp_path):
    return partial(fit_frame, tmp_path)


def scores(trained, member="model"):
    return trained.on_test.scores(member)


def test_seasonal_naive_has_the_known_errors_on_ett(shared, tmp_path):
    settings = {"horizon": 96, "split": (8640, 2880, 2880), "use": "baseline"}
    _, trained = fit_forecaster(tmp_path, shared / "data/ett/ETTh1.csv", **settings)
    test = trained.data.backtest("test")
    errors = trained.on_test.answers["seasonal naive"][0] - test.actual
    assert (len(test), trained.data.frame.season) == (7 * 2785, 24)
    assert scores(trained, "seasonal naive")["scaled_mse"] == pytest.approx(0.512, abs=5e-4)
    assert np.abs(errors / trained.data.history.deviation[test.origins.series, None]).mean() == pytest.approx(
        0.433, abs=5e-4
    )


def test_seasonal_naive_has_the_known_errors_on_m4(shared, tmp_path):
    wide = {split: shared / f"data/m4_hourly/Hourly-{split}.csv" for split in ("train", "test")}
    for split in wide:
        wide_to_long(wide, split, tmp_path / f"{split}.csv")
    model, trained = fit_forecaster(
        tmp_path, tmp_path / "train.csv", test=tmp_path / "test.csv", horizon=48, use="baseline"
    )
    found = scores(trained, "seasonal naive")
    assert (trained.data.frame.season, round(found["smape"], 3), round(found["mase"], 3)) == (24, 13.912, 1.193)
    assert Predictor(model).predict("H1")[0]["time"] == 749


@pytest.mark.parametrize(
    "settings", [{}, {"holidays": "US"}, {"strategy": "recursive", "network": "mlp"}, {"scaling": "series"}]
)
def test_changing_values_after_an_origin_changes_no_forecast_made_at_it(fitted, settings):
    """From the file on: the season, the scales, the filling of gaps, the training, the blend and the intervals."""
    frame = shop()
    frame.loc[frame["date"].between("2024-06-26", "2024-07-02") | (frame.index % 23 == 5), "sales"] = np.nan
    changed = frame.assign(sales=frame["sales"].mask(frame["date"] >= "2024-07-01", -3 * frame["sales"] - 5))
    answers = []
    for table in (frame, changed):
        model, trained = fitted(table, known="promotion", horizon=5, **settings)
        assert (trained.data.cuts.valid == 180).all()
        test = trained.data.backtest("test")
        found = Forecasts.of(
            test.request, {name: own["test"] for name, own in trained.held_out.items()}, with_naive=True
        )
        mixes = {"model": model.weights} | {name: {name: 1} for name in found.by_member}
        bounded = [model.intervals[name].answer(found, weights, [0.3, 0.95]) for name, weights in mixes.items()]
        answers.append(np.array(bounded)[:, :, test.origins.positions == 182])
        assert answers[-1].shape[2] == 3
    np.testing.assert_array_equal(*answers)


def test_scores_equal_a_plain_loop_that_skips_gaps(fitted):
    frame = shop(products=1).drop(index=[185, 186, 193])
    _, trained = fitted(frame, horizon=3, use="baseline", season=1)
    values = frame["sales"].reindex(range(200))
    pairs = [
        (values[:origin].dropna().iloc[-1], values[origin + step]) for origin in range(180, 198) for step in range(3)
    ]
    errors = np.array([abs(forecast - actual) for forecast, actual in pairs if not np.isnan(actual)])
    found = scores(trained, "last value")
    assert found["mae"] == pytest.approx(errors.mean())
    assert found["scaled_mse"] == pytest.approx((errors**2).mean() / values[:160].var(ddof=0))
    assert found["mase"] == pytest.approx(errors.mean() / values[:180].diff().abs().mean())


def test_known_inputs_lower_the_error_and_steer_the_forecast(fitted):
    frame = shop(days=300, products=8)
    is_future = frame["date"] > "2024-10-19"
    frame.loc[is_future, "sales"] = np.nan
    frame.loc[is_future, "promotion"] = (frame["date"] == "2024-10-22") * 1
    model, trained = fitted(frame, known="promotion", horizon=7, epochs=6)
    for member in ("baseline", "network"):
        assert scores(trained, member)["mse"] < 0.5 * scores(fitted(frame, horizon=7, use="baseline")[1])["mse"]
    monday, tuesday = Predictor(model).predict("c")[1:3]
    assert tuesday["time"] == "2024-10-22" and tuesday["forecast"] > 1.5 * monday["forecast"]
    with pytest.raises(InputError, match="--assume-usual"):
        Predictor(model).predict(frame.dropna())
    assert len(Predictor(model).predict(frame.dropna(), assume_usual=True)) == 8 * 7


def test_rare_sales_keep_their_total_and_a_new_product_fails_nothing(fitted):
    frame = shop(days=300, products=26).drop(columns="promotion")
    frame["sales"] = np.random.default_rng(0).poisson(0.25, len(frame))
    frame = pd.concat([frame, frame.tail(2).assign(product="new", sales=[2, 4])])
    model, trained = fitted(frame, use="network", epochs=4)
    answers = pd.DataFrame(Predictor(model).predict())
    old, new = answers[answers["series"] != "new"], answers[answers["series"] == "new"]
    assert old["forecast"].mean() == pytest.approx(0.25, rel=0.15) and (old["lower"] == 0).all()
    assert (new["forecast"] == 3).all() and "(new)" in cautions(model, model.recent, 14)[0]
    assert 0.7 < scores(trained)["coverage"] < 0.92


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_hold_their_share_in_series_of_any_scale(fitted, level):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({f"walk {size}": size * random.normal(size=5000).cumsum() for size in (1e-3, 1, 1e6)})
    _, trained = fitted(frame, horizon=6, use="baseline", level=level)
    test = trained.data.backtest("test")
    _, lower, upper = trained.on_test.answers["model"]
    held = (lower <= test.actual) & (test.actual <= upper)
    assert held.mean(0) == pytest.approx(np.full(6, level + 0.02), abs=0.06)  # they aim a little wide
    assert [held[test.origins.series == series].mean() for series in range(3)] == pytest.approx([level] * 3, abs=0.08)


def test_no_win_is_claimed_on_a_random_walk(fitted):
    headlines = []
    for seed in range(10):
        frame = pd.DataFrame({"price": 100 * np.exp(np.random.default_rng(seed).normal(0, 0.02, 1500).cumsum())})
        _, trained = fitted(frame, use="baseline")
        headlines.append(trained.evaluate()["headline"])
    assert not any("beats repeating the last value" in headline for headline in headlines)


@pytest.mark.parametrize("value", [42, 0, -0.1])
def test_a_constant_series_is_forecast_as_it_is_and_has_no_scaled_score(fitted, value):
    model, trained = fitted(pd.DataFrame({"value": [value] * 90}), use="network")
    assert {answer[bound] for answer in Predictor(model).predict() for bound in ("forecast", "lower", "upper")} == {
        value
    }
    found = scores(trained)
    assert (found["scaled_mse"], found["mase"], found["mae"]) == (None, None, pytest.approx(0))


@pytest.mark.parametrize("points", [3, 4, 5, 8, 12, 13, 19, 24, 40, 70])
def test_every_length_from_the_least_gives_a_forecast(fitted, points):
    dates = pd.date_range("2020-01-01", periods=points, freq="MS")
    model, _ = fitted(pd.DataFrame({"date": dates, "value": 50 + 9 * np.sin(np.arange(points) * np.pi / 6)}))
    assert all(30 < answer["forecast"] < 70 for answer in Predictor(model).predict())


def test_the_textbook_mlp_nears_the_noise_and_its_errors_pile_up(saved, tmp_path):
    _, trained = fit_forecaster(tmp_path, saved(sine(), "sine.csv"), preset="textbook-mlp")
    assert trained.data.cuts.train == 604 and 0.04 < scores(trained)["mse"] < 0.06
    leads = trained.members[-1].metadata["details"]["leads"]
    errors = [
        np.mean((curve["values"] - trained.data.history.observed[-len(curve["values"]) :]) ** 2)
        for curve in leads.values()
    ]
    assert len(errors) == 4 and errors[3] > 2 * errors[0]


def test_newer_rows_alone_continue_as_the_whole_file_does_and_only_they_are_scored(fitted, tmp_path):
    frame = shop(days=220).drop(columns="promotion")
    model = reopened(fitted(frame[frame["date"] < "2024-07-19"], horizon=7)[0], tmp_path)
    newer = frame[frame["date"] >= "2024-07-19"]
    assert Predictor(model).predict(newer) == Predictor(model).predict(frame)
    assert Predictor(model).predict(newer, horizon=20)[19]["time"] == "2024-08-27"
    frame.to_csv(tmp_path / "all.csv", index=False)
    assert len(model.read([tmp_path / "all.csv"], model.layout.reading)) == 3 * (20 - 7 + 1)
    with pytest.raises(InputError, match="everything up to 2024-07-18"):
        model.read([tmp_path / "series.csv"], model.layout.reading)
    with pytest.raises(InputError, match="month starts, and the model's are daily"):
        Predictor(model).predict(frame[:20].assign(date=pd.date_range("2025-01-01", periods=20, freq="MS")))


def test_the_published_members_have_learnt_what_the_tested_ones_have_not(fitted):
    steps = np.arange(1000)
    values = np.where(steps < 800, np.sin(steps * np.pi / 6), np.sin(steps * np.pi / 2.5))
    model, trained = fitted(pd.DataFrame({"value": values}), horizon=3, window=12, epochs=10, learning_rate=0.01)
    test = trained.data.backtest("test")
    for name in ("ridge", "network"):
        after = model.members[name].predict(test.request)
        assert test.cost("mse", after) < 0.9 * test.cost("mse", trained.held_out[name]["test"])


@pytest.mark.parametrize("device", present_devices())
def test_it_trains_on_each_device_and_loads_on_the_cpu(fitted, tmp_path, device):
    model, _ = fitted(shop(), device=device, use="network")
    here, there = (pd.DataFrame(Predictor(one).predict())["forecast"] for one in (model, reopened(model, tmp_path)))
    np.testing.assert_allclose(here, there, rtol=1e-2)


def test_a_product_that_wakes_up_does_not_choose_for_the_rest(fitted):
    frame = shop(days=400, products=20).query("promotion == 0").drop(columns="promotion")
    late = shop(days=400, products=1)[["date"]].assign(
        product="late", sales=np.r_[1, np.zeros(329), np.random.default_rng(0).poisson(100, 70)]
    )
    assert fitted(pd.concat([frame, late]), use="baseline")[0].baseline == "ridge"


def test_a_newer_ledger_and_a_bare_plan_go_on_from_what_the_model_kept(fitted):
    frame = shop(days=220, products=4).assign(sales=np.random.default_rng(1).poisson(0.3, 880))
    frame.loc[(frame["product"] == "d") & (frame["date"] >= "2024-07-19"), "sales"] = 0
    sold, is_old = frame.query("sales > 0").drop(columns="promotion"), lambda rows: rows["date"] < "2024-07-19"
    ledger = Predictor(fitted(sold[is_old], use="baseline")[0])
    whole, newer = (sorted(ledger.predict(rows), key=lambda row: row["series"]) for rows in (sold, sold[~is_old(sold)]))
    assert whole == newer
    with pytest.raises(InputError, match='no column "sales"'):
        ledger.predict(sold.rename(columns={"sales": "revenue"}))

    planner, plan = Predictor(fitted(frame[is_old], use="baseline", known="promotion")[0]), frame[~is_old(frame)]
    expected = planner.predict(frame.assign(sales=frame["sales"].where(is_old(frame))))
    assert planner.predict(plan.assign(sales=np.nan)) == planner.predict(plan.drop(columns="sales")) == expected


def test_a_test_file_is_scored_unlearnt_and_then_gone_on_from(fitted, tmp_path):
    frame = shop(days=220).drop(columns="promotion")
    is_test, found = frame["date"] >= "2024-07-19", []
    for factor in (1, 3):
        frame[is_test].assign(sales=frame["sales"] * factor).to_csv(tmp_path / "test.csv", index=False)
        model, trained = fitted(frame[~is_test], test=tmp_path / "test.csv", horizon=20, use="network")
        found.append((trained.on_test.answers["model"][0], model.members["ridge"].weights))
        assert Predictor(model).predict()[0]["time"] == "2024-08-08"
    assert (found[0][0] == found[1][0]).all() and (found[0][1] != found[1][1]).any()


def test_newer_rows_win_and_the_history_stays(fitted):
    frame = shop(days=240, products=1).drop(columns=["promotion", "product"])
    predict = Predictor(fitted(frame[:200], horizon=7, use="baseline")[0]).predict
    for row in (199, 195):
        corrected = frame[:200].assign(sales=frame["sales"].mask(frame.index == row, 40))
        assert predict(corrected[row : row + 1]) == predict(corrected) != predict()
    after_a_gap = predict(frame[237:])
    assert after_a_gap == predict(frame.drop(index=range(200, 237)))
    assert len({answer["forecast"] for answer in after_a_gap}) > 1


@pytest.mark.parametrize(("negatives", "may_be_negative"), [([30], False), ([5, 6, 90], False), (range(30, 40), True)])
def test_the_odd_return_allows_no_negative_sales(fitted, negatives, may_be_negative):
    values = np.linspace(140, 0, 120).round()
    values[list(negatives)] = -2
    answers = Predictor(fitted(pd.DataFrame({"units": values}), use="baseline")[0]).predict()
    assert (min(answer["lower"] for answer in answers) < 0) == may_be_negative


def test_spikes_are_not_divergence(fitted):
    frame = shop(days=300, products=4).drop(columns="promotion")
    frame["sales"] = 100.0 + frame.index % 2
    frame.loc[(frame["product"] == "a") & (frame["date"] > "2024-08-10") & (frame.index % 3 == 0), "sales"] = 1e5
    for seed in range(3):
        model, _ = fitted(frame, use="network", loss="squared", horizon=4, batch_size=2, epochs=1, seed=seed)
        assert model.uses == "network"
