"""Choosing a device, and the precision that it is fast at. torch is imported only if the answer depends on it."""

import math
from typing import Literal

from seqflow.base.errors import InputError


def present_devices() -> list[str]:
    """The devices of this machine, best first."""
    import torch

    cuda = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return [*cuda, *(["mps"] if torch.backends.mps.is_available() else []), "cpu"]


def choose_device(name: str) -> str:
    present = [name] if name == "cpu" else present_devices()
    wanted = {"auto": present[0], "cuda": "cuda:0"}.get(name, name)
    if wanted not in present:
        raise InputError(
            f'The device "{name}" is not present. This machine has: {", ".join(present)}.\n'
            "Choose one of those with --device, or leave it at auto."
        )
    return wanted


def fast_precision(device: str) -> Literal["bf16", "fp32"]:
    """bf16 only where the hardware multiplies in it: emulated, it is slower than fp32."""
    import torch

    if device.startswith("cuda"):
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    if device == "cpu" and torch.backends.mkldnn.is_available():
        features = torch.cpu.get_capabilities()
        in_hardware = features.get("avx512_bf16") or features.get("amx_bf16")
        # oneDNN may be held to an older instruction set than the processor's.
        if in_hardware and torch.ops.mkldnn._is_mkldnn_bf16_supported():
            return "bf16"
    return "fp32"


def nominal_flops(device: str, arithmetic: str) -> float:
    """A rough speed for planning, which is the same on every run. More cores than two help less than in proportion."""
    import torch

    if device != "cpu":
        return 2e13 if device.startswith("cuda") else 1e12
    pairs = torch.get_num_threads() / 2
    return (5e11 if arithmetic == "bf16" else 2e11) * min(pairs, math.sqrt(pairs))
