"""A job's stages without Prefect or MLflow, for tests of the library."""

import tempfile
from pathlib import Path

import torch

from seqflow.base.settings import Training
from seqflow.core.inputs import Refits
from seqflow.jobs.forecaster import config as forecasting
from seqflow.jobs.forecaster.data import Layout
from seqflow.jobs.forecaster.prepared import Prepared, clean_series, split_series
from seqflow.jobs.translator import config as translating
from seqflow.jobs.translator.data import clean_pairs, split_pairs
from seqflow.jobs.translator.prepared import EXAMPLES_FILE
from seqflow.jobs.translator.prepared import Prepared as PreparedPairs
from seqflow.nn.training import Trainer
from seqflow.store.models import JOBS, load_model, save_model

CPU = torch.device("cpu")


def reopened(model, scratch, device=CPU):
    folder = Path(tempfile.mkdtemp(dir=scratch)) / "model"
    save_model(model, folder)
    return load_model(folder, device)


def fit(config, folder, network_settings, choice, device=CPU, examples=None):
    """The baseline, train and evaluate stages on a prepared folder."""
    job, network = JOBS[config.job], None
    if config.use != "baseline":
        torch.manual_seed(config.seed)
        training = config.part(Training).model_copy(update={"arithmetic": "fp32"})
        objective = job.objective(folder, config.part(network_settings), training, device)
        record = Trainer(objective, training, folder / "checkpoint").fit()
        if isinstance(job, Refits):
            for later in job.refits(objective, record.checks[record.best_check]["epoch"]):
                Trainer(objective := later, training, folder / "refit").fit()
                (folder / "refit").unlink(missing_ok=True)
        network = reopened(job.trained_model(folder, objective)[0], folder, device)
    return job.combine(reopened(job.fit_baseline(folder, folder), folder), network, examples or folder, choice)


def fit_forecaster(scratch, path, device=CPU, **settings):
    """The model with its tested members, and its data."""
    config = forecasting.ForecasterConfig.parse({"data": str(path), **settings})
    files = {split: [Path(source)] for split, source in config.sources.items()}
    panel, given, metadata = clean_series(files, config.part(forecasting.SeriesReading))
    horizon, cuts = split_series(panel, given, config.horizon, config.split)
    data = Prepared.of(panel, Layout.from_json(metadata["layout"]), cuts, horizon, config.part(forecasting.Framing))
    data.save(folder := Path(tempfile.mkdtemp(dir=scratch)))
    return fit(config, folder, forecasting.NetworkSettings, config.choice, device), data


def fit_translator(scratch, path, device=CPU, **settings):
    """The model, and its examples' folder."""
    config = translating.TranslatorConfig.parse({"data": str(path), **settings})
    files = {split: [Path(source)] for split, source in config.sources.items()}
    rows, metadata = clean_pairs(files, config.part(translating.PairColumns), config.part(translating.Filtering))
    examples, encoded = (Path(tempfile.mkdtemp(dir=scratch)) for _ in range(2))
    (rows := split_pairs(rows, config.split)).to_parquet(examples / EXAMPLES_FILE)
    PreparedPairs.of(rows, metadata["columns"], config.part(translating.PairTokens)).save(encoded)
    return fit(config, encoded, translating.NetworkSettings, config, device, examples), examples
