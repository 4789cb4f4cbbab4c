"""How the usual scripts run a network: in ONNX Runtime on the CPU, and in PyTorch with FP16 on a GPU."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import onnx_files

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read on import.

Network = Callable[[np.ndarray], list[torch.Tensor]]
"""From pictures of the network's size, stacked as OpenCV holds them, to the outputs."""
Results = list[dict[str, Any]]
Find = Callable[[np.ndarray], Results]


def in_onnx_runtime(model: Path) -> Network:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    torch.set_num_threads(1)  # Its idle threads would spin on the cores that ONNX Runtime needs.

    def run(pictures: np.ndarray) -> list[torch.Tensor]:
        images = np.ascontiguousarray(pictures.transpose(0, 3, 1, 2), np.float32)
        return [torch.from_numpy(output) for output in session.run(None, {name: images})]

    return run


def in_pytorch(model: Path, device: str) -> Network:
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    module = onnx_files.OnnxModule(onnx_files.folded(model)).to(
        device, torch.float16, memory_format=torch.channels_last
    )

    def run(pictures: np.ndarray) -> list[torch.Tensor]:
        images = torch.from_numpy(pictures).to(device).permute(0, 3, 1, 2).half()
        return [output.float() for output in module(images)]

    return run


def load(model: Path, device: str) -> Network:
    return in_onnx_runtime(model) if device == "cpu" else in_pytorch(model, device)
