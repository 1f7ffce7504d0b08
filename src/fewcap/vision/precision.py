"""Which arithmetic the frozen networks use."""

import os
import platform

import torch

from fewcap.runtime.errors import FewcapError

EXACT = "float32"
PRECISIONS = (EXACT, "bfloat16", "int8")
VARIABLE = "FEWCAP_PRECISION"


def asked_precision() -> str | None:
    asked = os.environ.get(VARIABLE) or None
    if asked not in (None, *PRECISIONS):
        raise FewcapError(f"{VARIABLE} must be one of {', '.join(PRECISIONS)}, not {asked!r}")
    return asked


def choose_precision(preferred: str | None, device: torch.device, family: str) -> str:
    """The user's choice, or else `preferred` if this device supports it, or else the device's usual one.

    Int8 is a little quicker than bfloat16, but rounds so coarsely that a change too small to see can change a caption.
    """
    if (asked := asked_precision()) == "int8" and not is_x86(device):
        raise FewcapError(f"{VARIABLE}=int8 needs an x86 processor, and no GPU in use")
    fit = ["bfloat16"] * _has_bfloat16(device)
    if is_x86(device) and family == "siglip":  # The accuracy of int8 was measured only for SigLIP.
        fit.append("int8")
    fit.append(EXACT)
    return asked or (preferred if preferred and preferred in fit else fit[0])


def is_x86(device: torch.device) -> bool:
    return device.type == "cpu" and platform.machine().lower() in ("x86_64", "amd64")


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if device.type == "mps":
        return torch.backends.mps.is_macos_or_newer(14, 0)
    # On ARM only oneDNN uses the instructions, and PyTorch's builds for macOS lack it.
    return torch.cpu._is_avx512_bf16_supported() or (
        bool(torch.cpu.get_capabilities().get("bf16")) and torch.backends.mkldnn.is_available()
    )
