"""`sinkhorn`: checks the problems, solves them and reports on the result."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from fewcap.runtime.errors import FewcapError
from fewcap.transport.annealing import solve_annealed
from fewcap.transport.scaling import solve_by_scaling

FIRST_ITERATIONS = 100  # after these, the unconverged problems are regrouped and solved together
SCALING_ITERATIONS = 600  # a problem that needs more is quicker by annealing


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
    (rows, total), (columns, other_total) = _shares(a), _shares(b)
    cost = cost if cost.is_floating_point() else cost.float()
    costs = cost.detach().to("cpu", torch.promote_types(cost.dtype, torch.float32)).contiguous()
    budget = min(max_iterations, SCALING_ITERATIONS)
    plan, error = _scale(costs, rows, columns, epsilon, tolerance, min(budget, FIRST_ITERATIONS))
    if error.isnan().any():
        raise FewcapError("costs between nodes that have mass must be finite")
    if budget > FIRST_ITERATIONS and (slow := error > tolerance).any():
        plan[slow], error[slow] = _scale(costs[slow], rows[slow], columns[slow], epsilon, tolerance, budget)
    hard = error > tolerance if max_iterations > budget else error.isinf()
    if hard.any():
        steps = max_iterations - budget or budget
        found, error[hard] = solve_annealed(costs[hard].double(), rows[hard], columns[hard], epsilon, tolerance, steps)
        plan[hard] = found.to(plan)

    rounding = max(torch.finfo(mass.dtype).eps if mass.is_floating_point() else 0 for mass in (a, b))
    balanced = (total - other_total).abs() <= max(tolerance, 4 * rounding) * total
    plan = plan.mul_(total.to(plan)[:, None, None]).to(cost)
    values = (plan * cost).nansum((1, 2))  # padding's costs may be anything
    return Transport(values, plan, ((error <= tolerance) & balanced).to(cost.device))


def _scale(cost: Tensor, a: Tensor, b: Tensor, epsilon: float, tolerance: float, steps: int) -> tuple[Tensor, Tensor]:
    plan, error = torch.empty_like(cost), a.new_empty(len(a))
    problems, results = (cost.numpy(), a.numpy(), b.numpy()), (plan.flatten(1).numpy(), error.numpy())
    solve_by_scaling(*problems, float(epsilon), float(tolerance), steps, *results)
    return plan, error


def _shares(mass: Tensor) -> tuple[Tensor, Tensor]:
    """Each row as shares of its total, and the totals."""
    mass = mass.detach().to("cpu", torch.float64).contiguous()
    total = mass.sum(1)
    if mass.numel() and not (mass.min() >= 0 and total.max() < math.inf):
        raise FewcapError("masses must be finite and not negative")
    return mass * torch.where(total > 0, 1 / total, 0)[:, None], total
