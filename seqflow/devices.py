"""Choosing a device, and the precision that it is fast at."""

import ctypes
import math
import os
import platform
from typing import Literal

import torch

from seqflow.errors import InputError

Precision = Literal["bf16", "fp32"]


def present_devices() -> list[str]:
    """The devices of this machine, best first."""
    cuda = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return [*cuda, *(["mps"] if torch.backends.mps.is_available() else []), "cpu"]


def choose_device(name: str) -> torch.device:
    present = present_devices()
    wanted = {"auto": present[0], "cuda": "cuda:0"}.get(name, name)
    if wanted not in present:
        raise InputError(
            f'The device "{name}" is not present. This machine has: {", ".join(present)}.\n'
            "Choose one of those with --device, or leave it at auto."
        )
    return torch.device(wanted)


def fast_precision(device: torch.device) -> Precision:
    """bf16 only where the hardware multiplies in it: emulated, it is slower than fp32."""
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    if device.type == "cpu" and torch.backends.mkldnn.is_available():
        features = torch.cpu.get_capabilities()
        in_hardware = features.get("avx512_bf16") or features.get("amx_bf16")
        # oneDNN may be held to an older instruction set than the processor's.
        if in_hardware and torch.ops.mkldnn._is_mkldnn_bf16_supported():
            return "bf16"
    return "fp32"


def nominal_flops(device: torch.device, arithmetic: str) -> float:
    """A rough speed for planning, which is the same on every run. More cores than two help less than in proportion."""
    if device.type != "cpu":
        return 2e13 if device.type == "cuda" else 1e12
    pairs = torch.get_num_threads() / 2
    return (5e11 if arithmetic == "bf16" else 2e11) * min(pairs, math.sqrt(pairs))


def keep_freed_memory() -> None:
    """glibc hands each large freed tensor back to the system, and then pays page faults for the next one.

    That is up to a third of a training step. Other C libraries are left as they are.
    """
    # torch also keeps a thousand compiled kernels with their buffers, which for sentences of all lengths is a gigabyte.
    os.environ.setdefault("LRU_CACHE_CAPACITY", "32")
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "512")
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 * 2**20)
        ctypes.CDLL(None).mallopt(trim_threshold, 256 * 2**20)
