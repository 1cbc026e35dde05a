"""The pretrained forecaster: a tiny model that the test builds, and the real one if it can be had."""

import shutil
from types import SimpleNamespace

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
import torch
from fitting import prepare
from test_encoder import DEVELOPERS, resolved
from test_forecaster import fit_frame, shop

import seqflow
from seqflow.base.workspace import Workspace
from seqflow.core.member import Situation, Skipped
from seqflow.jobs.forecaster.chronos import Chronos
from seqflow.jobs.forecaster.members.pretrained import CHRONOS_2, Asked, PretrainedForecaster
from seqflow.jobs.forecaster.request import Request
from seqflow.jobs.forecaster.sampling import of_some_origins
from seqflow.jobs.forecaster.splitting import rolling_origins
from seqflow.runtime.tracking import running
from seqflow.serving.predictor import Predictor
from seqflow.tasks.fit import fit_members


def test_it_gives_the_librarys_median_with_the_known_inputs(tiny_forecaster, tmp_path):
    from chronos import BaseChronosPipeline

    frame = shop(days=107, products=2)
    frame = frame.assign(sales=frame["sales"].mask((frame["date"] > "2024-04-09") | (frame.index == 50)))
    settings = {"pretrained": tiny_forecaster, "use": "pretrained", "known": "promotion", "horizon": 7, "metric": "mae"}
    model, trained = fit_frame(tmp_path, frame, **settings)
    sales, promotion = frame.query("product == 'a'")[["sales", "promotion"]].to_numpy().T
    task = {
        "target": sales[:100],
        "past_covariates": {"p": promotion[:100]},
        "future_covariates": {"p": promotion[100:]},
    }
    expected = BaseChronosPipeline.from_pretrained(tiny_forecaster).predict([task], 7)[0][0].median(0).values.numpy()
    assert model.members["pretrained"].predict(trained.data.ahead)[0] == pytest.approx(expected, rel=1e-3)
    assert [row["forecast"] for row in Predictor(model).predict("a")] == pytest.approx(expected.clip(0), rel=1e-3)


def test_a_model_that_takes_no_inputs_can_be_named_and_a_text_encoder_cannot(tiny_encoder, tmp_path):
    from chronos.chronos_bolt import ChronosBoltModelForForecasting
    from transformers import T5Config

    config = T5Config(d_model=16, d_kv=8, d_ff=32, num_layers=1, num_heads=2, decoder_start_token_id=0)
    config.chronos_pipeline_class = "ChronosBoltPipeline"
    config.chronos_config = {
        "context_length": 512,
        "prediction_length": 16,
        "quantiles": [level / 10 for level in range(1, 10)],
    }
    config.chronos_config |= {"input_patch_size": 16, "input_patch_stride": 16}
    torch.manual_seed(0)
    ChronosBoltModelForForecasting(config).save_pretrained(tmp_path / "bolt")
    model, _ = fit_frame(tmp_path, shop(), pretrained=tmp_path / "bolt", use="pretrained", known="promotion")
    assert (
        np.isfinite([row["forecast"] for row in Predictor(model).predict(horizon=40, assume_usual=True)]).sum() == 120
    )
    with pytest.raises(seqflow.InputError, match="not a Chronos"):
        fit_frame(tmp_path, shop(), pretrained=tiny_encoder)


@pytest.mark.parametrize(("most", "answered"), [(999, 243), (60, 243), (10, 10)])
def test_a_backtest_keeps_to_its_budget_and_sees_nothing_past_an_origin(most, answered):
    origins, asked = rolling_origins(np.array([20, 30, 40]), np.array([120, 130, 140]), 20, 9999), []

    def predict(request):
        asked.append(len(request.origins.series))
        return (
            request.origins.positions[:, None] * 1000.0 + request.origins.positions[:, None] + np.arange(request.steps)
        )

    found = of_some_origins(predict, Request(None, origins, 20), lambda steps: most)
    rows = np.isfinite(found[:, 0])
    made_at, times = np.divmod(found[rows], 1000)
    assert sum(asked) <= most and rows.sum() == answered and set(origins.series[rows]) == {0, 1, 2}
    assert (times == origins.positions[rows, None] + np.arange(20)).all() and (made_at <= times[:, :1]).all()


def test_without_the_hub_training_goes_on_and_says_so(saved, tmp_path):
    prepared, run = prepare(
        "forecaster", saved(shop().to_csv(index=False), "shop.csv"), tmp_path, pretrained="auto", without="network"
    )
    with running(run):
        members = fit_members(prepared.config, prepared.stages, notes := [])
    assert members[-1].metadata["member"] == "theta" and "amazon/chronos-2 is not on this machine" in notes[0]


def test_a_panel_that_it_would_take_too_long_over_is_left_to_the_others():
    framed = {"scale": {"series": 500_000, "mean_context": 512, "horizon": 14, "given": 0}}
    with pytest.raises(Skipped, match=r"With --minutes \d+ or more"):
        PretrainedForecaster.plan(
            Asked(minutes=None, arithmetic="fp32"), Situation("cpu", SimpleNamespace(), None, {}, False, framed)
        )


@pytest.mark.usefixtures("flow_workspace")
def test_its_forecasts_are_kept_and_an_export_stands_alone(tiny_forecaster, tmp_path, monkeypatch):
    weights, frame = shutil.copytree(tiny_forecaster, tmp_path / "mine"), shop(days=220).drop(columns="promotion")
    older = frame[frame["date"] < "2024-07-19"]
    seqflow.train("forecaster", older, name="borrowed", pretrained=weights, use="pretrained")
    expected, exported = (
        seqflow.predict("borrowed", frame, quantiles=[0.9], total_by="all"),
        seqflow.export("borrowed", tmp_path / "out"),
    )
    with monkeypatch.context() as patched:
        patched.delattr(Chronos, "_pipeline")
        assert seqflow.predict("borrowed") == seqflow.predict("borrowed", older)
    shutil.rmtree(weights)
    for folder in Workspace.at().pretrained.glob("mine@*"):
        shutil.rmtree(folder)
    found = mlflow.pyfunc.load_model(str(exported)).predict(frame, params={"quantiles": [0.9], "total_by": ["all"]})
    assert found.to_dict("records") == expected and "chronos-forecasting==" in (
        exported / "requirements.txt"
    ).read_text("utf-8")


def test_the_real_model_continues_a_season_that_it_was_never_taught(tmp_path):
    if (found := resolved(f"{CHRONOS_2.name}@{CHRONOS_2.revision}", tmp_path, DEVELOPERS)) != CHRONOS_2.key:
        pytest.skip(found)
    values = 1e7 + np.arange(110) + 30 * np.sin(np.arange(110) * np.pi / 5)
    weights = Workspace(tmp_path).pretrained / CHRONOS_2.key
    model, _ = fit_frame(
        tmp_path,
        pd.DataFrame({"meter": values[:100]}),
        pretrained=weights,
        use="pretrained",
        horizon=10,
        arithmetic="auto",
    )
    assert [row["forecast"] for row in Predictor(model).predict()] == pytest.approx(values[100:], abs=5)
