"""ETS, Theta and the intermittent method, beside statsmodels, statsforecast's answers and plain loops."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import least_squares as scipys_least_squares
from statsmodels.tsa.exponential_smoothing.ets import ETSModel

from seqflow.jobs.forecaster import smoothing
from seqflow.jobs.forecaster.decomposition import decompose
from seqflow.jobs.forecaster.effects import Effects
from seqflow.jobs.forecaster.least_squares import least_squares
from seqflow.jobs.forecaster.members import theta
from seqflow.jobs.forecaster.members.intermittent import smoothed
from seqflow.jobs.forecaster.stretches import Stretches


def whole(*series):
    lengths = np.array([len(one) for one in series])
    values = np.array(
        [np.pad(np.array(one, float), (0, lengths.max() - len(one)), constant_values=np.nan) for one in series]
    )
    return Stretches(values.T, lengths, np.arange(len(series)), lengths)


def sales(seed, length=96, noise=0.03):
    random, times = np.random.default_rng(seed), np.arange(length)
    level = 1 + 0.01 * times + random.normal(0, 0.02, length).cumsum()
    return level * (1 + 0.3 * np.sin(times * np.pi / 6)) * random.normal(1, noise, length)


def test_least_squares_finds_what_scipy_does_within_bounds():
    times, rates = np.arange(30)[:, None], np.array([0.05, 0.2, 0.9])
    values = 2 * np.exp(-rates * times) + np.random.default_rng(0).normal(0, 0.02, (30, 3))
    low, high = np.zeros((2, 3)), np.array([[9.0] * 3, [0.5] * 3])
    found, _ = least_squares(
        lambda own, which: values[:, None, which] - own[0] * np.exp(-own[1] * times[..., None]),
        np.full((2, 1, 3), 0.3),
        low,
        high,
    )
    for place, one in enumerate(values.T):
        expected = scipys_least_squares(
            lambda own, y=one: y - own[0] * np.exp(-own[1] * times[:, 0]), [1, 0.3], bounds=(0, [9, 0.5])
        )
        assert found[:, place] == pytest.approx(expected.x, rel=0.01)


@pytest.mark.parametrize("season", ["none", "additive", "multiplicative"])
@pytest.mark.parametrize("has_trend", [False, True])
def test_smoothing_follows_statsmodels_given_the_same_parameters(has_trend, season):
    values, form = sales(0), smoothing.Form(has_trend, season)
    indices = {
        "none": np.zeros(1),
        "additive": np.sin(np.arange(12)) / 9,
        "multiplicative": 1 + np.sin(np.arange(12)) / 9,
    }[season]
    # Its multiplicative season divides by the level after the update, so the two agree only while gamma is small.
    gamma = 1e-6 if season == "multiplicative" else 0.2
    parameters = np.array([1.1, 0.4, *[0.02, 0.25, 0.9] * has_trend, *[gamma / 0.6] * (season != "none")])[:, None]
    models = smoothing.Models(form, np.zeros(1, int), parameters, indices[:, None], np.zeros(1))
    [(_, _, found)] = smoothing.forecasts_of(models, whole(values), 11)
    seasonal = {"seasonal": season[:3], "seasonal_periods": 12, "initial_seasonal": indices} if season != "none" else {}
    trend = {"trend": "add", "damped_trend": True, "initial_trend": 0.02} if has_trend else {}
    model = ETSModel(pd.Series(values), initialization_method="known", initial_level=1.1, **trend, **seasonal)
    expected = model.smooth([0.4, *[0.1] * has_trend, *[gamma] * bool(seasonal), *[0.9] * has_trend]).forecast(11)
    assert found[0] == pytest.approx(expected.to_numpy(), rel=1e-4)


@pytest.mark.parametrize("error", ["add", "mul"])
def test_smoothing_reaches_the_likelihood_that_statsmodels_does(error):
    for seed in range(5):
        values = 1 + np.random.default_rng(seed).normal(0, [0.02, 0.04], (80, 2))
        values = values[:, 0].cumprod() * values[:, 1]
        with warnings.catch_warnings(action="ignore"):
            theirs = ETSModel(pd.Series(values), error=error).fit(disp=False)
        ours, place = smoothing.fit(values[:, None], 1)[0], ["add", "mul"].index(error)
        assert ours.parameters[1, place] == pytest.approx(theirs.alpha, abs=0.03)
        assert ours.aicc[place] + 80 * np.log(2 * np.pi * np.e / 80) == pytest.approx(theirs.aicc, abs=0.2)


@pytest.mark.parametrize("kind", ["none", "additive", "multiplicative"])
def test_aicc_chooses_the_kind_of_season_that_made_the_data(kind):
    times, noise = np.arange(120), np.random.default_rng(0).normal(0, 0.02, 120)
    level, wave = 1 + 0.02 * times, 0.3 * np.sin(times * np.pi / 6)
    values = {"none": level, "additive": level + wave, "multiplicative": level * (1 + wave)}[kind] + noise
    assert min(smoothing.fit(values[:, None], 12), key=lambda models: models.aicc.min()).form == (True, kind)


def test_theta_follows_a_plain_loop_that_fits_its_line_anew():
    values, (level, alpha, share) = list(sales(1, 30)), (0.6, 0.4, 0.7)
    state = theta.State(level, 0.0, 0.0, np.array(0.0))
    for count, value in enumerate(values, start=1):
        state, level = state.after(value, alpha), alpha * value + (1 - alpha) * level
        if count > 1:
            slope, intercept = np.polyfit(np.arange(1, count + 1), values[:count], 1)
            drift = (1 - alpha) ** count * intercept + (1 - (1 - alpha) ** (count + 1)) / alpha * slope
            assert state.forecast(alpha, share) == pytest.approx(level + share * drift)


@pytest.mark.parametrize(
    ("period", "season", "ets", "dynamic_theta"),
    [("monthly", 12, 0.863, 0.850), ("quarterly", 4, 1.143, 1.126), ("yearly", 1, 2.695, 2.576)],
)
def test_they_score_on_m3_as_statsforecasts_do_or_better(shared, period, season, ets, dynamic_theta):
    """Its AutoETS and DynamicOptimizedTheta, version 2.1."""
    past, future = (
        [
            own.to_numpy(float)
            for _, own in pd.read_csv(shared / f"data/m3/{period}-{split}.csv.gz").groupby("series")["value"]
        ]
        for split in ("train", "test")
    )
    units = np.array([one.mean() for one in past])[:, None]
    scales = np.array([np.abs(one[season:] - one[:-season]).mean() for one in past])[:, None]
    for method, theirs in ((smoothing, ets), (theta, dynamic_theta)):
        with np.errstate(all="ignore"):
            found = method.forecast(whole(*(one / one.mean() for one in past)), season, len(future[0])) * units
        assert 0.9 * theirs < (np.abs(found - future) / scales).mean() < 1.02 * theirs


@pytest.mark.parametrize("method", [smoothing, theta])
def test_a_series_forecast_depends_on_no_other_and_on_nothing_after_its_origin(method):
    series = [sales(0, 30), sales(1, 96), sales(2, 60) - 1.2, np.where(np.arange(70) % 9 == 4, np.nan, sales(3, 70))]
    with np.errstate(all="ignore"):
        together = method.forecast(whole(*series), 12, 6)
        for one, expected in zip(series, together, strict=True):
            assert method.forecast(whole(one), 12, 6)[0] == pytest.approx(expected, abs=2e-3)
            longer = whole(np.r_[one, 50, -3])._replace(learnt=np.array([len(one)]), positions=np.array([len(one)]))
            assert method.forecast(longer, 12, 6)[0] == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("length", [24, 60])
def test_a_season_is_found_in_two_years_and_hardly_ever_in_a_random_walk(length):
    walks = np.random.default_rng(0).normal(size=(length, 400)).cumsum(0)
    found = decompose(walks, 12)
    assert (found.indices * found.strength).std() < 0.4 * walks.std(0).mean()
    assert (decompose(np.log([sales(seed, length) for seed in range(20)]).T, 12).strength > 0.8).all()


def test_intermittent_smoothing_is_a_weighted_mean_that_skips_gaps():
    values = np.array([np.nan, 3, np.nan, 1, 0, np.nan, 5])
    expected = pd.Series(values).ewm(alpha=0.2, ignore_na=True).mean().fillna(0)
    assert smoothed(values[:, None], 0.2)[:, 0] == pytest.approx(expected.to_numpy())


def test_effects_are_recovered_and_a_series_without_promotions_borrows_them():
    random = np.random.default_rng(0)
    price, promotion = random.uniform(1, 2, (120, 40)), random.random((120, 40)) < 0.15
    promotion[:100, 0] = False
    level = np.exp(random.normal(0, 0.03, (120, 40)).cumsum(0))
    values = random.poisson(40 * level * price**-2 * 3**promotion) / 20
    inputs = np.stack([price, promotion], 2)
    factors = Effects.fit(values[:100], inputs[:100], 1).factors(values[:100], inputs, 1)
    ratios = factors / (price**-2 * 3**promotion)
    assert np.abs(ratios / np.median(ratios, 0) - 1)[100:].max(0)[0] < 0.1 and np.std(np.log(ratios), 0).mean() < 0.06
