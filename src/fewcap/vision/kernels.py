"""Quicker ways to run a frozen `transformers` network on a CPU, by PyTorch's own oneDNN kernels."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from fewcap.vision.int8 import quantise_layers
from fewcap.vision.precision import is_x86

BY_HEADS = "fewcap_by_heads"
USUAL_ROWS = 64  # a hint for the weights' layout


def quicken(encoder: Any, precision: str) -> None:
    """Swap in faster layers for this precision. The encoder must be on its device. Float32 is left unchanged."""
    from transformers import AttentionInterface, AttentionMaskInterface

    if precision == "int8":
        quantise_layers(encoder)
    elif precision == "bfloat16" and is_x86(next(encoder.parameters()).device):
        for parent, name, layer in linear_layers(encoder):
            gelu = name == "fc1" and getattr(parent.config, "hidden_act", "") == "gelu_pytorch_tanh"
            setattr(parent, name, FrozenLinear(layer.weight, layer.bias, gelu))
            if gelu:
                parent.activation_fn = nn.Identity()
        AttentionInterface.register(BY_HEADS, _attend_by_heads)
        AttentionMaskInterface.register(BY_HEADS, AttentionMaskInterface()["sdpa"])
        encoder.config._attn_implementation = BY_HEADS


def linear_layers(network: nn.Module) -> Iterator[tuple[Any, str, nn.Linear]]:
    for parent in list(network.modules()):
        yield from ((parent, name, one) for name, one in list(parent.named_children()) if isinstance(one, nn.Linear))


class FrozenLinear(nn.Module):
    """A linear layer whose weights are packed for the processor once. No gradient passes through it."""

    def __init__(self, weight: Tensor, bias: Tensor | None, gelu: bool = False) -> None:
        super().__init__()
        self._gelu = gelu
        self._packed = is_x86(weight.device) and (
            weight.dtype != torch.bfloat16 or torch.ops.mkldnn._is_mkldnn_bf16_supported()  # AVX2 alone is not enough
        )
        self._bias = None if bias is None else bias.detach().to(weight.dtype)
        self._weight = weight.detach()
        if self._packed:
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight, USUAL_ROWS)

    def forward(self, inputs: Tensor) -> Tensor:
        inputs = inputs.to(self._weight.dtype)
        if not self._packed:
            outputs = nn.functional.linear(inputs, self._weight, self._bias)
            return nn.functional.gelu(outputs, approximate="tanh") if self._gelu else outputs
        after, form = ("gelu", "tanh") if self._gelu else ("none", "")
        return torch.ops.mkldnn._linear_pointwise(inputs, self._weight, self._bias, after, [], form)


class PassingLinear(nn.Module):
    """A frozen layer through which the gradient passes, by a second copy of its weights."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias

    def forward(self, inputs: Tensor) -> Tensor:
        return _Product.apply(inputs, self._onward, self._back) if torch.is_grad_enabled() else self._onward(inputs)

    def unload(self) -> None:
        """Free the copies. They are made again if they are needed."""
        for copy in ("_onward", "_back"):
            self.__dict__.pop(copy, None)

    @cached_property
    def _onward(self) -> FrozenLinear:
        return FrozenLinear(self.weight, self.bias)

    @cached_property
    def _back(self) -> FrozenLinear:
        return FrozenLinear(self.weight.T.contiguous(), None)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, onward: FrozenLinear, back: FrozenLinear) -> Tensor:
        context.back = back
        return onward(inputs)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.back(gradient.contiguous()), None, None


def _attend_by_heads(
    layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    """One head's scores fit the processor's cache. In bfloat16 that is twice as quick as PyTorch's fused attention."""
    from transformers.integrations.sdpa_attention import sdpa_attention_forward

    if mask is not None or options.get("is_causal") or layer.is_causal:
        return sdpa_attention_forward(layer, query, key, value, mask, **options)
    heads = zip((query * options["scaling"]).flatten(0, 1), key.flatten(0, 1), value.flatten(0, 1), strict=True)
    found = torch.stack([(q @ k.T).softmax(1) @ v for q, k, v in heads])
    return found.view_as(query).transpose(1, 2), None
