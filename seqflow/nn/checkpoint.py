"""Checkpoints: groups of tensors and a JSON record in one safetensors file, so loading one runs no code."""

import json
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from seqflow.base.files import atomic

Tensors = dict[str, Tensor]


def save_tensors(path: Path, tensors: Tensors, record: dict[str, Any]) -> None:
    # Copies, because cuDNN keeps a layer's weights as views of one buffer, which safetensors refuses.
    copies = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    with atomic(path) as draft:
        save_file(copies, draft, {"record": json.dumps(record)})


def load_tensors(path: Path) -> tuple[Tensors, dict[str, Any]]:
    with safe_open(path, "pt") as file:
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        return tensors, json.loads(file.metadata()["record"])


class Shaped(nn.Module):
    """A network that its `shape`, a dataclass, is enough to build again."""

    shape: Any
    shape_type: ClassVar[type]

    def __init__(self, shape: Any) -> None:
        super().__init__()
        self.shape = shape

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def save(self, folder: Path) -> None:
        save_tensors(folder / "network.safetensors", self.state_dict(), asdict(self.shape))

    @classmethod
    def load(cls, folder: Path, device: str) -> Self:
        weights, shape = load_tensors(folder / "network.safetensors")
        network = cls(cls.shape_type(**shape))
        network.load_state_dict(weights)
        return network.to(device).eval()


def flattened(groups: dict[Any, Tensors]) -> Tensors:
    return {f"{group}/{name}": tensor for group, tensors in groups.items() for name, tensor in tensors.items()}


def grouped(tensors: Tensors) -> dict[str, Tensors]:
    groups: defaultdict[str, Tensors] = defaultdict(dict)
    for path, tensor in tensors.items():
        group, name = path.split("/", 1)
        groups[group][name] = tensor
    return groups


def random_state(device: torch.device) -> Tensor:
    if device.type == "cpu":
        return torch.get_rng_state()
    state: Tensor = torch.get_device_module(device).get_rng_state(device)
    return state


def set_random_state(device: torch.device, state: Tensor) -> None:
    if device.type == "cpu":
        torch.set_rng_state(state)
    else:
        torch.get_device_module(device).set_rng_state(state, device)
