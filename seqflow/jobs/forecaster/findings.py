"""What the report shows of a forecaster at work."""

from typing import Any

import numpy as np

from seqflow.core.scores import Evaluation, verdict
from seqflow.jobs.forecaster.panel import Values
from seqflow.jobs.forecaster.predictor import Forecaster
from seqflow.jobs.forecaster.prepared import Prepared
from seqflow.jobs.forecaster.scores import Backtest
from seqflow.jobs.forecaster.splitting import Origins
from seqflow.sources.calendars import DAY, WEEK

_SHOWN_SERIES, _SHOWN_ORIGINS = 3, 6
_LEADS = (1, 4, 16, 64)
_MOST_DRAWN = 3000


def findings(model: Forecaster, data: Prepared, on_test: Evaluation) -> dict[str, Any]:
    assert model.lineage
    test, frame = on_test.answers["backtest"], data.frame
    metric = test.defined(model.lineage.recipe["metric"])
    members = [name for name in on_test.totals if name != "baseline"]
    shown = _shown_series(test)
    details = {
        "members": {name: on_test.scores(name) for name in members},
        "validation": model.chosen.validation,
        "metric": metric,
        "by_step": {name: _listed(_step_means(test.terms(metric, on_test.answers[name][0]))) for name in members},
        "forecasts": [_forecast(model, data, series) for series in shown],
        "backtests": [_backtests(test, on_test, series) for series in shown],
        "notes": model.cautions(model.recent, frame.horizon),
    }
    network = model.before_refit().members.network
    if network and network.shape.steps == 1:
        details["feeding_back"] = _feeding_back(model.before_refit(), data, shown[0])
    asked_for = model.lineage.recipe["use"] != "best"
    return {
        "verdict": verdict(on_test, metric, model.uses, asked_for, f"the baseline ({model.chosen.baseline})"),
        "headline": _headline(model, on_test, metric),
        "baseline": model.chosen.baseline,
        "details": details,
    }


def _headline(model: Forecaster, on_test: Evaluation, metric: str) -> str:
    """Against what anyone would do without a model."""
    season, calendar, costs = model.frame.season, model.layout.calendar, model.chosen.validation
    rivals = {"last value": "value"} if costs["last value"] <= costs["seasonal naive"] else {}
    if season > 1:
        length = int(np.diff(calendar.times(np.array([0, season])))[0]) * (calendar.unit != "number")
        period = "year" if season == round(calendar.steps_a_year) else {DAY: "day", WEEK: "week"}.get(length)
        rivals["seasonal naive"] = period or f"{season:,} steps"
    standings = [_standing(on_test, metric, rival, f"repeating the last {words}") for rival, words in rivals.items()]
    coverage = f"Its {model.chosen.level:.0%} intervals held {on_test.cost('coverage'):.0%} of the test values."
    return " ".join([*standings, coverage])


def _standing(on_test: Evaluation, metric: str, rival: str, words: str) -> str:
    ours, theirs = on_test.cost(metric), on_test.cost(metric, rival)
    if np.isclose(ours, theirs, rtol=0.005, atol=0):
        return f"It does just as well as {words}."
    gap = f"{abs(1 - ours / theirs):.0%} {'lower' if ours < theirs else 'higher'}" if theirs else "higher"
    if not (lead := on_test.lead_interval(metric, rival)):
        return f"Its error is {gap} than that of {words}, on too little test data to rule out chance."
    if lead[0] <= 0 <= lead[1]:
        return f"It is level with {words}: its error is {gap}, which chance could explain."
    return f"It {'beats' if ours < theirs else 'loses to'} {words}: its error is {gap}."


def _listed(values: Values) -> list[float | None]:
    return [float(f"{value:.6g}") if np.isfinite(value) else None for value in values]


def _step_means(terms: Values) -> Values:
    counts = np.isfinite(terms).sum(0)
    return np.asarray(np.nansum(terms, 0) / np.where(counts, counts, np.nan))


def _shown_series(test: Backtest) -> list[int]:
    """Picked by size and not by how well they went."""
    scored = np.unique(test.origins.series[np.isfinite(test.actual).any(1)])
    by_size = scored[np.argsort(-np.abs(test.history.mean[scored]), kind="stable")]
    places = np.linspace(0, 0.8 * (len(scored) - 1) + 0.49, _SHOWN_SERIES).round().astype(int)
    return list(by_size[np.unique(places)].tolist())


def _curve(data: Prepared | Backtest, series: int, first: int, **lines: Values) -> dict[str, Any]:
    history = data.history
    steps = history.starts[series] + first + np.arange(len(next(iter(lines.values()))))
    return {
        "times": history.panel.calendar.written(steps, history.panel.series[series].name),
        **{name: _listed(line) for name, line in lines.items()},
    }


def _forecast(model: Forecaster, data: Prepared, series: int) -> dict[str, Any]:
    one, end, frame = data.panel.series[series], int(data.panel.lengths[series]), data.frame
    found = model.members.forecasts(data.history, Origins(np.array([series]), np.array([end])), frame.horizon)
    forecast, lower, upper = (line[0] for line in model.chosen.bounded(found))
    first = max(end - min(max(5 * frame.horizon, 3 * frame.short_season, 60), _MOST_DRAWN), 0)
    return {
        "name": one.name,
        "actual": _curve(data, series, first, values=one.values[first:end]),
        "forecasts": [_curve(data, series, end, values=forecast, lower=lower, upper=upper)],
    }


def _backtests(test: Backtest, on_test: Evaluation, series: int) -> dict[str, Any]:
    """The last few that do not overlap."""
    one, horizon, rows = test.history.panel.series[series], test.history.frame.horizon, list[int]()
    for row in np.flatnonzero(test.origins.series == series)[::-1]:
        if not rows or test.origins.positions[row] <= test.origins.positions[rows[-1]] - horizon:
            rows.append(row)
    rows = rows[: max(_SHOWN_ORIGINS, 60 // horizon)]
    positions = test.origins.positions[rows].tolist()
    first, (forecast, lower, upper) = max(positions[-1] - max(horizon, 10), 0), on_test.answers["model"]
    return {
        "name": one.name,
        "actual": _curve(test, series, first, values=one.values[first : positions[0] + horizon]),
        "forecasts": [
            _curve(test, series, position, values=forecast[row], lower=lower[row], upper=upper[row])
            for row, position in zip(rows, positions, strict=True)
        ],
    }


def _feeding_back(model: Forecaster, data: Prepared, series: int) -> dict[str, Any]:
    """The classroom's three pictures of errors piling up."""
    values, split = data.panel.series[series].values, int(data.cuts.train[series])
    first, end = max(split - _MOST_DRAWN // 2, 0), min(split + _MOST_DRAWN // 3, len(values))

    def forecasts(positions: Any, steps: int) -> Values:
        origins = Origins(np.full(len(positions), series), np.array(positions))
        return model.members.forecasts(data.history, origins, steps, ["network"]).by_member["network"]

    start = max(first, min(data.frame.window, split))
    ahead = forecasts(range(start, end), max(_LEADS))
    return {
        "actual": _curve(data, series, first, values=values[first:end]),
        "free_run": _curve(data, series, split, values=forecasts([split], end - split)[0]),
        "leads": {
            str(lead): _curve(data, series, start + lead - 1, values=ahead[: end - start - lead + 1, lead - 1])
            for lead in _LEADS
            if lead <= end - start
        },
    }
