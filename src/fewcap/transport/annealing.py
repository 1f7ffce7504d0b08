"""The robust solver, for a tiny epsilon or large costs, where plain Sinkhorn stalls.

It works in the log domain on the columns' potentials, and lowers each problem's epsilon step by step from
the size of its costs. Each Sinkhorn update is followed by a damped Newton step, kept if it raises the dual.
"""

import torch
from torch import Tensor

COOLING = 0.4
COOL_AT = 0.1  # lower epsilon only at this share of the tolerance, since misplaced mass gets harder to move


def solve_annealed(
    cost: Tensor, a: Tensor, b: Tensor, epsilon: float, tolerance: float, iterations: int
) -> tuple[Tensor, Tensor]:
    """Plans and marginal errors, for masses that sum to 1. The error is infinite if `epsilon` was not reached."""
    real = (a > 0)[:, :, None] & (b > 0)[:, None, :]
    cost = torch.where(real, cost - cost.masked_fill(~real, torch.inf).amin(2, keepdim=True), 0)
    heat = (cost.amax((1, 2)) / 10).clamp_min(epsilon)
    cost = cost / heat[:, None, None]
    plans, errors = torch.zeros_like(cost), torch.zeros_like(heat)
    live = torch.arange(len(cost))
    for _ in range(iterations):
        # The potentials are folded into the costs, which are kept in units of the current epsilon.
        logits = _improve(b.log()[:, None] - cost, a, b).log_softmax(2)
        plan = a[:, :, None] * logits.exp()
        error = (plan.sum(1) - b).abs().sum(1)
        plans[live], errors[live] = plan, torch.where(heat > epsilon, torch.inf, error)
        cooler = torch.where(error <= COOL_AT * tolerance, (heat * COOLING).clamp_min(epsilon), heat)
        cost = torch.where(real, b.log()[:, None] - logits, 0) * (heat / cooler)[:, None, None]
        going = ~(errors[live] <= tolerance)
        if not going.any():
            break
        live, cost, a, b, real, heat = (tensor[going] for tensor in (live, cost, a, b, real, cooler))
    return plans, errors


def _improve(logits: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """Shift the columns of `logits`, whose row softmax is the plan's, toward marginal `b`."""
    log_received = (a.log()[:, :, None] + logits.log_softmax(2)).logsumexp(1)
    logits = (logits + torch.where(b > 0, b.log() - log_received, 0)[:, None]).log_softmax(2)

    shares = logits.exp()
    plan = a[:, :, None] * shares
    gradient = b - plan.sum(1)
    damping = 0.25 * gradient.abs().amax(1, keepdim=True) + 1e-13
    step = torch.linalg.solve(torch.diag_embed(plan.sum(1) + damping) - plan.mT @ shares, gradient)
    gain = (step * b).sum(1) - (a * (logits + step[:, None]).logsumexp(2)).sum(1)
    return logits + torch.where(gain[:, None] > 0, step, 0)[:, None]
