"""`resolve_device` with a GPU that torch cannot use."""

import warnings

import pytest
import torch

from writerbench import InputError, WriterbenchWarning
from writerbench.utils.devices import resolve_device

resolve_device_uncached = resolve_device.__wrapped__


def test_gpu_without_kernels_is_skipped_or_rejected_with_the_matching_build(monkeypatch):
    def raise_kernel_error(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nCUDA kernel errors")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", raise_kernel_error)
    with pytest.warns(WriterbenchWarning, match=r"no kernel image.*cu126"):
        assert resolve_device_uncached("auto") == "cpu"
    with pytest.raises(InputError, match=r"no kernel image.*cu126"):
        resolve_device_uncached("cuda")


def test_outdated_driver_gives_a_warning_with_its_version(monkeypatch):
    def is_available():
        message = "CUDA initialization: The NVIDIA driver on your system is too old (found version 12020). Please"
        warnings.warn(message, stacklevel=1)
        return False

    monkeypatch.setattr(torch.cuda, "is_available", is_available)
    with pytest.warns(WriterbenchWarning, match=r"too old.*12020.*update the NVIDIA driver.*cu126"):
        assert resolve_device_uncached("auto") == "cpu"
