"""Methods by name. Each says what an undescribed image adds to the loss."""

from fewcap.methods.base import Method
from fewcap.methods.self_training import SelfTraining
from fewcap.methods.wgm import Wgm

METHODS: dict[str, type[Method]] = {"wgm": Wgm, "supervised": Method, "self-training": SelfTraining}
