"""MLflow's and Prefect's stores, as several machines and odd folders use them."""

import pytest

from seqflow.registry import Registry
from seqflow.tasks.tracking import Run
from seqflow.workspace import Workspace


@pytest.fixture(scope="module")
def registry(flow_workspace):
    return Registry(Workspace.at())


def test_any_fact_becomes_a_metric_of_its_own(registry):
    keys = ["a, b", "a; b", "a b", "a_b", "A_b", "", ".", "..", "../x", "a//b", "/", "x\n", "€ (%)", "\ud83d", 7]
    keys += ["k" * 300 + "1", "k" * 300 + "2"]
    facts = {key: place for place, key in enumerate(keys)} | {"a": {"b": -1}}
    experiment = registry.experiment("facts")
    run = Run(Workspace.at(), registry, experiment, registry.client.create_run(experiment).info.run_id)
    run.log(facts=facts)
    run.log(facts={"curve": [{"step": step, "loss, raw": -2} for step in (1, 2)]})
    metrics = registry.client.get_run(run.id).data.metrics
    assert sorted(metrics.values()) == list(range(-2, len(keys))) and metrics["a_b"] == 2
    with registry.publishing("facts"):
        assert "facts (publishing)" not in registry.names()
