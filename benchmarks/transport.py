"""`sinkhorn` against POT."""

from collections.abc import Iterator
from functools import partial

import ot
import torch
from torch.nn import functional as F

from benchmarks.materials import Materials
from benchmarks.timing import Row, faster, race, timed, within
from fewcap.runtime.devices import best_device
from fewcap.transport import sinkhorn

EPSILON = 0.1


def transport(materials: Materials) -> Iterator[Row]:
    """Uniform costs are solved in a few dozen iterations. Some of those between points take hundreds."""
    count = materials.count(4096)
    torch.manual_seed(0)
    points = [F.normalize(torch.randn(count, nodes, 16), dim=2) for nodes in (12, 8)]
    masses = [torch.full((count, nodes), 1 / nodes) for nodes in (12, 8)]
    for kind, cost in (("uniform costs", torch.rand(count, 12, 8)), ("unit vectors", torch.cdist(*points) ** 2)):
        tensors = [tensor.to(best_device()) for tensor in (cost, *masses)]
        peers = [
            partial(ot.solve_batch, problem[0], EPSILON, *problem[1:], method=method, grad="detach")
            for problem in (tensors, [tensor.numpy() for tensor in (cost, *masses)])
            for method in ("sinkhorn", "log_sinkhorn")
        ]
        quickest = min(peers, key=lambda peer: timed(partial(peer, max_iter=20)).seconds)
        ours, theirs = race([partial(sinkhorn, *tensors, EPSILON), quickest], 7)
        gap = (ours.result.cost.cpu() - torch.as_tensor(theirs.result.value_linear).cpu()).abs().max().item()
        yield faster(f"Sinkhorn, {kind}", ours.seconds, theirs.seconds, within("costs", gap, 0.005))
