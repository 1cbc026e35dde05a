"""The stage that fits one member, for every job."""

import pkgutil
import time
from typing import Any

import numpy as np

from seqflow.base.devices import choose_device, fast_precision
from seqflow.base.settings import Choice, Settings, TrainConfig, Training
from seqflow.core.member import FitContext, HeldOut, Member
from seqflow.core.model import Model
from seqflow.jobs import JOBS
from seqflow.runtime.stage import Metadata, Output, Stage, StageContext
from seqflow.runtime.tracking import current_run
from seqflow.store.models import load_model

_HELD_OUT_FILE = "held_out.npz"


def fit_members(config: TrainConfig, stages: list[Output], failures: list[str]) -> list[Output]:
    """One that fails is left out and noted in `failures`, unless it was asked for by name or no baseline is left."""
    members, fitted = JOBS[config.job].members_to_fit(config), dict[str, Output]()

    def start(member: type[Member]) -> Any:
        stage = Stage(fit, member.stage or member.name, member.name)
        return stage.start(**_arguments(config, member, stages, [fitted[name] for name in member.needs]))

    baselines = {member.name for member in members if member.is_baseline}
    started = {member.name: start(member) for member in members if not member.needs}
    for member in (member for member in members if fitted.keys() >= set(member.needs)):
        try:
            fitted[member.name] = output = (started.get(member.name) or start(member))()
        except (ArithmeticError, MemoryError, RuntimeError, ValueError) as error:
            baselines -= {member.name}
            if member.name == config.use or not baselines:
                raise
            failures.append(f"The member {member.name} failed, and was left out. {' '.join(str(error).split())}")
            continue
        if not (run := current_run()).is_retraining_champion:  # so that runs compare in one chart
            run.log(metadata={"checks": output.metadata.get("checks", [])})
    return list(fitted.values())


def _arguments(config: TrainConfig, member: type[Member], stages: list[Output], needed: list[Output]) -> Metadata:
    """The device and the precision are settled first, since the stage's output depends on both."""
    model = pkgutil.resolve_name(JOBS[config.job].model)
    device = choose_device(config.devices.get(member.name) or config.device_for("train")) if member.uses_gpu else "cpu"
    settings = config.part(member.settings)
    if isinstance(settings, Training) and settings.arithmetic == "auto":
        settings = settings.model_copy(update={"arithmetic": fast_precision(device)})
    inputs = [output for output in stages if output.stage in (*model.data.stages, *member.inputs)]
    given = {
        "model": model,
        "member": member,
        "settings": settings,
        "alone": config.choice_settings.parse({"use": member.name}),
    }
    return given | {"stages": inputs, "needed": needed, "device": device}


def fit(
    out: StageContext,
    model: type[Model],
    member: type[Member],
    settings: Settings,
    alone: Choice,
    stages: list[Output],
    needed: list[Output],
    device: str,
) -> Metadata:
    """It leaves the member's held-out predictions, and a model in which it answers alone."""
    data, (members, held_out), started = load_data(model, stages), load_members(needed, device), time.perf_counter()
    fitted = member.fit(data, settings, FitContext(device, out.checkpoint, dict(members)))
    seconds, members[member.name], held_out[member.name] = time.perf_counter() - started, fitted.member, fitted.held_out
    np.savez(out.folder / _HELD_OUT_FILE, allow_pickle=False, **fitted.held_out)
    model.combine(data, members, held_out, alone).save(out.model)
    size = sum(path.stat().st_size for path in out.model.rglob("*") if path.is_file())
    return {"member": member.name, "seconds": seconds, "model_bytes": size, **fitted.metadata}


def load_data(model: type[Model], stages: list[Output]) -> Any:
    return model.data.load({output.stage: output.folder for output in stages})


def load_members(outputs: list[Output], device: str) -> tuple[dict[str, Member], dict[str, HeldOut]]:
    members, held_out = {}, dict[str, HeldOut]()
    for output in outputs:
        name = output.metadata["member"]
        members[name] = load_model(output.model, device).members[name]
        with np.load(output.folder / _HELD_OUT_FILE) as arrays:
            held_out[name] = dict(arrays)
    return members, held_out
