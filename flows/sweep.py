"""The sweep flow."""

from dataclasses import replace

from seqflow.configs import flow_module
from seqflow.flows.training import train_and_publish
from seqflow.job_files import read_sweep
from seqflow.tasks.search import search
from seqflow.tasks.stage import Facts
from seqflow.tasks.tracking import job_flow, tracked


@job_flow("sweep", run_name=None)
def sweep(
    job_file: str,
    workspace: str | None = None,
    minutes: float | None = None,
    trials: int | None = None,
    cluster: str | None = None,
) -> Facts:
    """Search a job's settings on validation data, and put the winner up against the champion.

    Args:
        job_file: The full path of a job file. Its `sweep` section says what to search.
        workspace: Where runs and models are kept.
        minutes: The time for all the trials.
        trials: The most trials.
        cluster: The address of a Dask scheduler to run them on.
    """
    config, plan = read_sweep(job_file, minutes, trials, cluster)
    with tracked(config, workspace, kind="sweep"):
        material = flow_module(config.job).prepare(config)
        found = search(material.config, plan, material.examples, material.encoded, material.baseline)
        return train_and_publish(replace(material, config=material.config.changed(**found["settings"])), sweep=found)
