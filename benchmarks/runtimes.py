"""A tower's layers under ONNX Runtime and OpenVINO."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnxruntime
import openvino
import torch
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor, nn


class _States(nn.Module):
    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, patches: Tensor) -> Tensor:
        return self.encoder(patches).last_hidden_state


def exported(encoder: nn.Module, patches: Tensor, folder: Path) -> dict[str, Callable[[], Tensor]]:
    """Each runs the encoder on these patches. OpenVINO chooses bfloat16 itself, where the processor has it."""
    plain, small, threads = folder / "tower.onnx", folder / "tower-int8.onnx", torch.get_num_threads()
    torch.onnx.export(_States(encoder).eval(), (patches,), plain, input_names=["patches"], dynamo=False)
    narrow = not torch.cpu._is_vnni_supported()
    quantize_dynamic(plain, small, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=narrow)
    onnxruntime.disable_telemetry_events()
    options, inputs = onnxruntime.SessionOptions(), {"patches": patches.numpy()}
    options.intra_op_num_threads = threads
    runs = {
        f"ONNX Runtime in {name}": partial(onnxruntime.InferenceSession(file, options).run, None, inputs)
        for name, file in {"float32": plain, "int8": small}.items()
    }
    runs["OpenVINO"] = partial(openvino.Core().compile_model(plain, "CPU", {"INFERENCE_NUM_THREADS": threads}), inputs)
    return {name: lambda run=run: torch.tensor(run()[0]) for name, run in runs.items()}
