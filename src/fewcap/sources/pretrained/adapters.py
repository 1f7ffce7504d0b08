"""LoRA adapters, added by `peft` to every linear layer of the base's language model."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from fewcap.sources.pretrained.base import Base
from fewcap.vision.kernels import linear_layers

Place = tuple[nn.Module, str]  # a layer's parent, and its name there


class Adapter(nn.Module):
    """One set of LoRA weights, under `peft`'s names. A teacher and its student have one each, and share the base."""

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


class Lora:
    """The base's LoRA layers, which use one adapter at a time. At rank 0 there are none, and the base is not loaded."""

    def __init__(self, base: Base, rank: int) -> None:
        from peft import LoraConfig, inject_adapter_in_model

        self._network = network = base.model.get_decoder() if rank else nn.Module()
        places = [(parent, name) for parent, name, _ in linear_layers(network)]
        if names := [name for name, module in network.named_modules() if isinstance(module, nn.Linear)]:
            inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=names), network)
        self.layers: dict[Place, Any] = {place: getattr(*place) for place in places}
        self._untrained = {name: weight.detach() for name, weight in network.named_parameters() if "lora_" in name}
        self.adapter = Adapter({})

    def new_adapter(self) -> Adapter:
        return Adapter(self._untrained)

    def set_adapter(self, adapter: Adapter) -> None:
        if adapter is not self.adapter:
            for name, weight in adapter.named_parameters():
                self._network.get_submodule(name.removesuffix(".weight")).weight = weight
            self.adapter = adapter

    def checkpointed(self, forward: Callable[..., Tensor], *arguments: Any) -> Tensor:
        """Gradient checkpointing. It sets the adapter again, since a teacher's may be in use by the backward pass."""
        adapter = self.adapter

        def with_adapter() -> Tensor:
            self.set_adapter(adapter)
            return forward(*arguments)

        return checkpoint(with_adapter, use_reentrant=False)

    def disabled(self) -> AbstractContextManager[None]:
        """Run the base with no adapter, and no gradient."""
        return self.replaced({place: layer.get_base_layer() for place, layer in self.layers.items()})

    @contextmanager
    def replaced(self, layers: Mapping[Place, nn.Module]) -> Iterator[None]:
        """Run the base with these in place of the LoRA layers, and no gradient."""
        try:
            _install(layers)
            with torch.no_grad():
                yield
        finally:
            _install(self.layers)


def _install(layers: Mapping[Place, nn.Module]) -> None:
    for (parent, name), layer in layers.items():
        setattr(parent, name, layer)
