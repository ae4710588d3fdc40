"""Trainer defaults that depend on the hardware."""

from typing import Any

import torch


def has_native_bfloat16(device_type: str) -> bool:
    """Check for hardware support of bfloat16. Emulated bfloat16 is slower than float32.

    Args:
        device_type: A `torch.device.type`.

    Returns:
        True for a CUDA GPU with bfloat16 arithmetic, or a CPU with AVX-512 BF16.
    """
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device_type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)


def get_trainer_defaults(accelerator: Any, cpu_bfloat16: bool) -> dict[str, Any]:
    """Select the precision and the batch norm synchronization for this machine.

    Args:
        accelerator: The config's `trainer.accelerator`.
        cpu_bfloat16: Whether to use mixed precision on a CPU that supports bfloat16.

    Returns:
        The `Trainer` arguments `precision` and `sync_batchnorm`.
    """
    if accelerator in ("auto", "gpu", "cuda") and torch.cuda.is_available():
        precision = "bf16-mixed" if has_native_bfloat16("cuda") else "16-mixed"
        return {"precision": precision, "sync_batchnorm": True}
    precision = "bf16-mixed" if cpu_bfloat16 and has_native_bfloat16("cpu") else "32-true"
    return {"precision": precision, "sync_batchnorm": False}
