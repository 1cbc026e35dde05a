"""The commands for running a workspace unattended."""

import sys
from pathlib import Path

from seqflow import operations
from seqflow.cli import display
from seqflow.cli.commands import NO_FLAGS, Common, app, prefect_home, show_run


@app.command
def compare(name: str | None = None, /, *, common: Common = NO_FLAGS) -> None:
    """List a model's versions beside their baselines, with what changed. With no name, each model's champion."""
    versions = operations.compare(name, workspace=common.workspace)
    display.print_json(versions) if common.json else display.print_versions(versions)


@app.command
def promote(name: str, version: int | None = None, /, *, release: bool = False, common: Common = NO_FLAGS) -> None:
    """Make a version the champion by hand, as to roll back, and pin it there.

    Parameters
    ----------
    release
        Let later runs replace the champion. With a version, that becomes the champion and is not pinned.
    """
    result = operations.promote(name, version, release=release, workspace=common.workspace)
    display.print_json(result) if common.json else display.print_promotion(result)


@app.command
def prune(*, yes: bool = False, common: Common = NO_FLAGS) -> None:
    """Show the stages and checkpoints that nothing needs, and then offer to remove them.

    Parameters
    ----------
    yes
        Remove them without asking.
    """
    result = operations.prune(workspace=common.workspace)
    if not common.json:
        print(*(f"{entry['bytes'] / 1e6:9.1f} MB  {entry['path']}" for entry in result["paths"]), sep="\n")
    if result["paths"] and not yes and not common.json and sys.stdin.isatty():
        yes = input(f"Remove these {result['bytes'] / 1e6:,.1f} MB? [y/N] ").strip().lower() in ("y", "yes")
    if yes:
        result = operations.prune(remove=True, workspace=common.workspace)
    size = f"{result['bytes'] / 1e6:,.1f} MB"
    words = f"Freed {size}." if yes else f"Nothing was removed. To free these {size}, add --yes."
    display.print_json(result) if common.json else print(words if result["paths"] else "There is nothing to remove.")


@app.command
def sweep(
    job_file: Path,
    /,
    *,
    minutes: float | None = None,
    trials: int | None = None,
    cluster: str | None = None,
    common: Common = NO_FLAGS,
) -> None:
    """Search a job's settings on validation data, and publish the winner if it beats the champion.

    Parameters
    ----------
    job_file
        Its `sweep` section may say what to search.
    minutes
        The time for all the trials. By default 10.
    trials
        The most trials. By default 30.
    cluster
        The address of a Dask scheduler to run them on.
    """
    show_run(
        operations.sweep(job_file, minutes=minutes, trials=trials, cluster=cluster, workspace=prefect_home(common)),
        common,
    )


@app.command
def schedule(
    job_file: Path, /, *, cron: str | None = None, every: str | None = None, common: Common = NO_FLAGS
) -> None:
    """Run a job again and again, for as long as this command runs. It starts both UIs too.

    Parameters
    ----------
    job_file
        It is read anew for each run.
    cron
        When, in this machine's time zone: "0 3 * * *" is 03:00 each day.
    every
        How often instead, such as 30m, 6h or 1d.
    """
    operations.schedule(job_file, cron=cron, every=every, workspace=prefect_home(common))


@app.command
def ui(*, prefect_port: int | None = None, mlflow_port: int | None = None, common: Common = NO_FLAGS) -> None:
    """Open the workspace in Prefect's UI and in MLflow's, on this machine only. Ctrl-C stops both.

    Parameters
    ----------
    prefect_port
        By default 4200, or any that is free.
    mlflow_port
        By default 5000, or any that is free.
    """
    operations.ui(prefect_port=prefect_port, mlflow_port=mlflow_port, workspace=prefect_home(common))


@app.command
def serve(
    model: str, /, *, host: str = "127.0.0.1", port: int | None = None, device: str = "cpu", common: Common = NO_FLAGS
) -> None:
    """Answer over HTTP, in MLflow's scoring protocol.

    Parameters
    ----------
    model
        A name, which follows its champion; name:3; or a model folder.
    host
        Where to listen. Off loopback it needs a token in SEQFLOW_TOKEN.
    port
        By default 8000, or any that is free.
    device
        auto, cpu, cuda, cuda:N or mps.
    """
    try:
        operations.serve(model, host=host, port=port, device=device, workspace=common.workspace)
    except KeyboardInterrupt:
        return
