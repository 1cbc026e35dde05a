"""The search of a sweep: Optuna proposes settings, and validation data judges them."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from seqflow.base.errors import InputError
from seqflow.base.progress import log, progress_bar
from seqflow.base.settings import TrainConfig
from seqflow.base.workspace import Workspace
from seqflow.core.sweep import Range, Sweep
from seqflow.jobs import JOBS
from seqflow.runtime.cluster import current_cluster, with_own_threads
from seqflow.runtime.stage import Metadata, Output, stage_run, stage_task
from seqflow.runtime.tracking import Untracked, current_run, running
from seqflow.tasks.evaluate import combining, validate
from seqflow.tasks.fit import FAILURES, fit_members

ROUND = 4
"""Trials that are proposed together. It is the same with any cluster or none, and so then are the proposals."""


@dataclass
class Outcome:
    cost: float = math.inf
    folder: Path | None = None
    training: Metadata | None = None
    error: str | None = None


def trial(workspace: Workspace, config: TrainConfig, stages: list[Output], last_start: float) -> Outcome | None:
    """None if its turn came after `last_start`. It records nothing, so it can run on a worker that may die."""
    if not stages[0].folder.is_dir():
        raise InputError(f"A worker cannot see {stages[0].folder}. Every machine needs the workspace at that path.")
    if time.time() > last_start:
        return None
    with running(Untracked(workspace)):
        try:
            members = fit_members(config, stages, [], required="network")
        except FAILURES as error:  # such as a rate at which it diverges
            return Outcome(error=str(error))
        network = next(member for member in members if member.metadata["member"] == "network")
        return Outcome(
            validate(**combining(config, stages, members)).metadata["cost"], network.folder, network.metadata
        )


@stage_task
def search(config: TrainConfig, sweep: Sweep, stages: list[Output]) -> Metadata:
    """The winner's settings, and every trial's. The first trial is the job as it stands."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    network = JOBS[config.job].member("network")
    sampler = optuna.samplers.TPESampler(seed=config.seed, n_startup_trials=2 * ROUND - 1, constant_liar=True)
    study, space, trials = (
        optuna.create_study(sampler=sampler),
        sweep.space_for(config, network),
        list[Metadata](),
    )
    config, started, longest = sweep.with_trial_length(config), time.time(), 60 * (sweep.trial_minutes(config) or 0)
    # A trial's few minutes are all the network's, so a member that would share them waits for the final run.
    config = config.changed(without=[*config.without, *network.after])
    work = with_own_threads(partial(trial, current_run().workspace))
    with stage_run("search") as searching, progress_bar("sweep") as show:
        searching.run.log({"minutes": sweep.minutes, "trials": sweep.trials, "space": space})
        while len(trials) < sweep.trials and (not trials or time.time() + longest < started + 60 * sweep.minutes):
            numbers = range(len(trials), min(len(trials) + ROUND, sweep.trials))
            asked = [study.ask() if number else None for number in numbers]
            changes = [
                {name: _suggest(one, name, values) for name, values in space.items()} if one else {} for one in asked
            ]
            last_starts = [started + 60 * sweep.minutes - longest if number else math.inf for number in numbers]
            calls = [(config.changed(**own), stages, last) for own, last in zip(changes, last_starts, strict=True)]
            outcomes = list(zip(asked, changes, _run(work, calls), strict=True))
            for one, own, outcome in outcomes:
                if outcome:
                    trials.append(_record(len(trials) + 1, own, outcome, config.score))
                    longest = max(longest, (outcome.training or {}).get("seconds", 0))
                if one:
                    study.tell(one, outcome.cost if outcome else math.inf)
            show(max(len(trials) / sweep.trials, (time.time() - started) / 60 / sweep.minutes), f"{len(trials)} trials")
            if not all(outcome for *_, outcome in outcomes):
                break
    if not (finished := [found for found in trials if found["cost"] is not None]):
        raise InputError(f"Every trial failed. The first said: {trials[0]['error']}")
    winner = min(finished, key=lambda found: found["cost"])
    return {"winner": winner["trial"], "settings": winner["settings"] | {"minutes": config.minutes}, "trials": trials}


def _suggest(asked: Any, name: str, values: Range | list[Any]) -> Any:
    if isinstance(values, list):
        return values[asked.suggest_categorical(name, range(len(values)))]
    if values.is_whole:
        return asked.suggest_int(name, int(values.low), int(values.high), log=values.log)
    return min(
        max(float(f"{asked.suggest_float(name, values.low, values.high, log=values.log):.3g}"), values.low), values.high
    )


def _run(work: Any, calls: list[Any]) -> Iterator[Outcome | None]:
    if cluster := current_cluster():
        return (future.result() for future in [cluster.submit(work, *call) for call in calls])
    return (work(*call) for call in calls)


def _record(number: int, settings: Metadata, outcome: Outcome, metric: str) -> Metadata:
    with current_run().child(f"trial {number}") as run:
        score = {} if outcome.error else {f"validation_{metric}": abs(outcome.cost)}
        tags = {"error": outcome.error} if outcome.error else {"folder": outcome.folder}
        run.log(settings, (outcome.training or {}) | score, tags)
    changes = ", ".join(f"{name} {value}" for name, value in settings.items()) or "the job as it stands"
    log.info(f"trial {number}: {'failed' if outcome.error else f'{abs(outcome.cost):.5g} {metric}'}, with {changes}")
    return {
        "trial": number,
        "settings": settings,
        "cost": None if outcome.error else outcome.cost,
        "error": outcome.error,
    }
