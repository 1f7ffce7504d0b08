"""LoRA adapters on the base's language model: by `peft` for training, and merged into its weights for writing."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from fewcap.vision.kernels import FrozenLinear, PassingLinear, linear_layers
from fewcap.vision.precision import is_x86


class Adapter(nn.Module):
    """One set of LoRA weights, by `peft`'s names. A teacher and its student have one each, and share the decoder."""

    def __init__(self, weights: dict[str, Tensor]) -> None:
        super().__init__()
        for name, weight in weights.items():
            *path, leaf = name.split(".")
            holder: nn.Module = self
            for part in path:
                if not hasattr(holder, part):
                    holder.add_module(part, nn.Module())
                holder = holder.get_submodule(part)
            holder.register_parameter(leaf, nn.Parameter(weight.detach().float().clone()))


class Adapted:
    """A network that wears one adapter at a time."""

    def __init__(self, network: nn.Module, rank: int, merged_dtype: torch.dtype) -> None:
        from peft import LoraConfig, inject_adapter_in_model

        places = [(parent, name) for parent, name, _ in linear_layers(network)]
        names = [name for name, module in network.named_modules() if isinstance(module, nn.Linear)]
        inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=names), network)
        self._network, self._layers = network, {place: getattr(*place) for place in places}
        for layer in self._layers.values():
            layer.cast_input_dtype_enabled = False  # autocast does it
            if layer.weight.dtype == torch.bfloat16 and is_x86(layer.weight.device):
                layer.base_layer = PassingLinear(layer.base_layer)  # in float32 it would cost too much memory
        self._untrained = {name: weight.detach() for name, weight in network.named_parameters() if "lora_" in name}
        self.worn: Adapter | None = None
        self._merged: dict[tuple[Any, str], FrozenLinear] = {}
        self._merged_from, self._merged_dtype = torch.empty(0), merged_dtype
        self.dtype: torch.dtype | None = None  # that which the layers now take, where it is not the network's own

    def new_adapter(self) -> Adapter:
        return Adapter(self._untrained)

    def set_adapter(self, adapter: Adapter) -> None:
        if adapter is not self.worn:
            for name, weight in adapter.named_parameters():
                self._network.get_submodule(name.removesuffix(".weight")).weight = weight
            self.worn = adapter

    def merged(self) -> AbstractContextManager[None]:
        """Within it each layer is one product, and no gradient passes."""
        assert self.worn
        with torch.no_grad():
            weights = nn.utils.parameters_to_vector(self.worn.parameters()).cpu()
            if not torch.equal(weights, self._merged_from):
                self._merged.clear()
                self._merged = {at: _merge(layer, self._merged_dtype) for at, layer in self._layers.items()}
                self._merged_from = weights
        return self._installed(self._merged, self._merged_dtype)

    def bare(self) -> AbstractContextManager[None]:
        """As `merged`, but with no adapter."""
        return self._installed({at: layer.get_base_layer() for at, layer in self._layers.items()}, None)

    @contextmanager
    def _installed(self, layers: dict[tuple[Any, str], Any], dtype: torch.dtype | None) -> Iterator[None]:
        try:
            _install(layers)
            self.dtype = dtype
            with torch.no_grad():
                yield
        finally:
            _install(self._layers)
            self.dtype = None


def _merge(layer: Any, dtype: torch.dtype) -> FrozenLinear:
    plain = layer.get_base_layer()
    return FrozenLinear((plain.weight + layer.get_delta_weight("default")).to(dtype), plain.bias)


def _install(layers: dict[tuple[Any, str], Any]) -> None:
    for (parent, name), layer in layers.items():
        setattr(parent, name, layer)
