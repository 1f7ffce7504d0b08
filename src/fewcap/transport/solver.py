"""`sinkhorn`: checks the problems, solves them and reports on the result."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from fewcap.errors import FewcapError
from fewcap.transport.annealing import solve_annealed
from fewcap.transport.scaling import solve_by_scaling

SCALING_ITERATIONS = 300  # a problem that needs more is quicker by annealing


@dataclass(frozen=True)
class Transport:
    cost: Tensor  # [B], the plan's cost, with no entropy term; its gradient holds the plan fixed
    plan: Tensor  # [B, N, M]
    converged: Tensor  # [B], True where the plan's marginals are within the tolerance of `a` and `b`


def sinkhorn(
    cost: Tensor,
    a: Tensor,
    b: Tensor,
    epsilon: float = 0.1,
    *,
    tolerance: float = 1e-5,
    max_iterations: int = 1000,
) -> Transport:
    """Move masses `a` [B, N] onto `b` [B, M] under `cost` [B, N, M], with entropy weight `epsilon`.

    A node of zero mass is padding, and its costs are never read. `tolerance` bounds the summed error of the
    marginals, as a share of the total mass. Where `a` and `b` have different totals no plan exists: `b` is
    scaled to `a`'s total, and `converged` is False.
    """
    if cost.ndim != 3 or a.shape != cost.shape[:2] or b.shape != cost.shape[::2]:
        shapes = ", ".join(str(list(tensor.shape)) for tensor in (cost, a, b))
        raise FewcapError(f"sinkhorn needs shapes [B, N, M], [B, N] and [B, M], not {shapes}")
    if not (0 < epsilon < math.inf and tolerance > 0 and max_iterations > 0):
        raise FewcapError("epsilon, tolerance and max_iterations must be positive")
    rows, columns = (mass.detach().cpu().double() for mass in (a, b))
    if not all((mass.isfinite() & (mass >= 0)).all() for mass in (rows, columns)):
        raise FewcapError("masses must be finite and not negative")
    real = (rows > 0)[:, :, None] & (columns > 0)[:, None, :]
    cost = torch.where(real.to(cost.device), cost if cost.is_floating_point() else cost.float(), 0)
    if not cost.isfinite().all():
        raise FewcapError("costs between nodes that have mass must be finite")

    total, other_total = rows.sum(1), columns.sum(1)
    problems = (
        cost.detach().cpu().double().contiguous(),
        (rows / total[:, None]).nan_to_num().contiguous(),
        (columns / other_total[:, None]).nan_to_num().contiguous(),
    )
    budget = min(max_iterations, SCALING_ITERATIONS)
    arrays = (tensor.numpy() for tensor in problems)
    plan, error = map(torch.from_numpy, solve_by_scaling(*arrays, float(epsilon), float(tolerance), budget))
    hard = ~(error <= tolerance) if max_iterations > budget else ~error.isfinite()
    if hard.any():
        steps = max_iterations - budget or budget
        hard_cost, hard_a, hard_b = (tensor[hard] for tensor in problems)
        plan[hard], error[hard] = solve_annealed(hard_cost, hard_a, hard_b, epsilon, tolerance, steps)

    rounding = max(torch.finfo(mass.dtype).eps if mass.is_floating_point() else 0 for mass in (a, b))
    balanced = (total - other_total).abs() <= max(tolerance, 4 * rounding) * total
    plan = (plan * total[:, None, None]).to(cost)
    return Transport((plan * cost).sum((1, 2)), plan, ((error <= tolerance) & balanced).to(cost.device))
