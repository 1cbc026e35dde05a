"""The forecaster flow."""

from prefect import flow

from seqflow.forecaster.config import ForecasterConfig, Framing, NetworkSettings, SeriesReading
from seqflow.forecaster.report import contents
from seqflow.progress import log
from seqflow.sources.locate import with_known_columns
from seqflow.tasks.baseline import baseline
from seqflow.tasks.download import download
from seqflow.tasks.evaluate import evaluate_models
from seqflow.tasks.publish import publish_model, stale_recipe
from seqflow.tasks.report import report_on
from seqflow.tasks.series import clean_series, scale_series, split_series, statistics_series
from seqflow.tasks.stage import Facts, Output
from seqflow.tasks.tracking import tracked
from seqflow.tasks.train import train_network


@flow(name="forecaster", flow_run_name="{config.title}", persist_result=False)
def train_forecaster(config: ForecasterConfig, workspace: str | None = None) -> Facts:
    """Train a forecaster. On new data it competes with the champion's settings, and the winner is published."""
    with tracked(config, workspace) as run:
        config = with_known_columns(config)
        run.log(config.model_dump(mode="json"))
        cleaned = clean_series(download(config), config.part(SeriesReading))
        log.info(_reading_sentence(cleaned.facts))
        split = split_series(cleaned, config.horizon, config.split)
        counted = statistics_series(cleaned)
        scaled, network, evaluated = _fit(config, cleaned, split, counted)
        report = report_on(config, contents, cleaned, split, scaled, counted, network, evaluated)

        if recipe := stale_recipe(config, evaluated):
            log.info("The data has changed, so the champion's settings are trained on it too.")
            rival = config.parse(vars(config) | {"preset": None} | recipe)
            with run.aside():
                rescaled, _, refreshed = _fit(rival, cleaned, split, counted)
                publish_model(rival, refreshed, rescaled)

        findings = {name: value for name, value in evaluated.facts.items() if name != "details"}
        data = {name: value for name, value in cleaned.facts.items() if name != "layout"} | split.facts | scaled.facts
        return publish_model(config, evaluated, scaled) | run.result(config, report, data) | findings


def _fit(
    config: ForecasterConfig, cleaned: Output, split: Output, counted: Output
) -> tuple[Output, Output | None, Output]:
    scaled = scale_series(cleaned, split, config.part(Framing))
    log.info("The horizon is {horizon:,}, the season {season:,} and the window {window:,}.".format_map(scaled.facts))
    ridge = baseline(config.job, scaled, counted)
    network = train_network(config, scaled, config.part(NetworkSettings))
    return scaled, network, evaluate_models(config, config.publishing, scaled, ridge, network)


def _reading_sentence(cleaned: Facts) -> str:
    reading = cleaned["layout"]["reading"]
    roles = {"time": "The time is", "target": "The target is", "series": "Series are named by", "known": "Known ahead:"}
    columns = [f"{words} {', '.join(map(repr, reading[role]))}." for role, words in roles.items() if reading[role]]
    times = f"{cleaned['first_time']} to {cleaned['last_time']}, {cleaned['frequency']}"
    return (
        f"{' '.join(columns)} {cleaned['series']:,} series, {times if reading['time'] else 'in the order of the rows'}."
    )
