"""Sinkhorn's matrix scaling, compiled: the quick path for problems whose kernel does not underflow.

One problem is too small for the processor's vector instructions, so LANES of them are solved side by side. No lane's
result depends on another's.
"""

import math

import numba
import numpy as np

from fewcap.transport.lanes import LANES, each, if_positive, load, rows_of_lanes, store

MAX_EXPONENT = 200.0  # of (largest cost - least cost) / epsilon, so that float64 holds the scalings
TAYLOR = tuple(1 / math.factorial(power) for power in range(14, -1, -1))

compiled = numba.njit(error_model="numpy", nogil=True)  # no disk cache: it is a pickle, and a damaged one stops all


@compiled
def solve_by_scaling(
    cost: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    epsilon: float,
    tolerance: float,
    iterations: int,
    plans: np.ndarray,
    errors: np.ndarray,
) -> None:
    """Fill `plans` and their marginal `errors`, for masses that sum to 1 or 0.

    The error is infinite for a problem that was not attempted, and NaN for one whose costs are not finite.
    """
    count, height, width = cost.shape
    kernel, error = rows_of_lanes(height * width), rows_of_lanes(2)
    rows, u, columns, v = rows_of_lanes(height), rows_of_lanes(height), rows_of_lanes(width), rows_of_lanes(width)
    for first in range(0, count, LANES):
        for lane in range(LANES):
            k = min(first + lane, count - 1)
            for i in range(height):
                rows[i, lane] = a[k, i]
                for j in range(width):
                    kernel[i * width + j, lane] = cost[k, i, j]
            for j in range(width):
                columns[j, lane] = b[k, j]
        _exponentiate(kernel, rows, columns, epsilon, error)
        _scale(kernel, rows, columns, tolerance, iterations, u, v, error)
        for lane in range(min(LANES, count - first)):
            errors[first + lane] = error[0, lane] + error[1, lane]
            for place in range(height * width):
                plans[first + lane, place] = kernel[place, lane]


@compiled
def _exponentiate(kernel: np.ndarray, rows: np.ndarray, columns: np.ndarray, epsilon: float, error: np.ndarray) -> None:
    """Turn costs into exp(-cost / epsilon). An unsolvable lane gets zeros, and its error goes in `error[1]`."""
    zero, least, most, spoilt = each(0), each(1e308), each(-1e308), each(0)
    for i in range(len(rows)):
        for j in range(len(columns)):
            real, cost = if_positive(load(rows, i), load(columns, j), zero), load(kernel, i * len(columns) + j)
            least = if_positive(real, if_positive(least - cost, cost, least), least)
            most = if_positive(real, if_positive(cost - most, cost, most), most)
            spoilt = spoilt + if_positive(real, cost * zero, zero)
    room = each(MAX_EXPONENT * epsilon) - (most - least) + spoilt
    store(error, 1, if_positive(room, zero, each(np.inf)) + spoilt)
    for i in range(len(rows)):
        for j in range(len(columns)):
            # The C library's exp takes one number at a time. This is exp(x / 256) ** 256, good to 1e-10.
            x, power = (least - load(kernel, i * len(columns) + j)) * each(1 / (256 * epsilon)), zero
            for coefficient in TAYLOR:
                power = power * x + each(coefficient)
            for _ in range(8):
                power = power * power
            real = if_positive(room, if_positive(load(rows, i), load(columns, j), zero), zero)
            store(kernel, i * len(columns) + j, if_positive(real, power, zero))


@compiled
def _scale(
    kernel: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    tolerance: float,
    iterations: int,
    u: np.ndarray,
    v: np.ndarray,
    error: np.ndarray,
) -> None:
    """Scale the kernel's rows by `u` and its columns by `v`, into the plan. Its error goes in `error[0]`.

    Where Sinkhorn would multiply `v` by r, this goes on by a further min((1 + r) / 2, 1.5). That saves a third of the
    iterations, and still raises the dual objective for every r, so it converges to the same plan.
    """
    height, width, zero = len(rows), len(columns), each(0)
    following = columns.copy()  # the next `v`
    excess = each(1)  # of the error over the tolerance; a lane with none keeps its `v`
    for iteration in range(iterations):
        for j in range(width):
            store(v, j, if_positive(excess, load(following, j), load(v, j)))
        for i in range(height):
            sent = zero
            for j in range(width):
                sent = sent + load(kernel, i * width + j) * load(v, j)
            store(u, i, if_positive(sent, load(rows, i) / sent, zero))
        total, share = zero, each(0.5 if iteration else 0.0)  # one plain step solves some problems exactly
        for j in range(width):
            received = zero
            for i in range(height):
                received = received + load(kernel, i * width + j) * load(u, i)
            arrived = received * load(v, j)
            ratio = if_positive(arrived, load(columns, j) / arrived, zero)
            further = each(1) + share * if_positive(ratio - each(2), each(1), ratio - each(1))
            store(following, j, load(v, j) * ratio * further)
            gap = if_positive(received, arrived - load(columns, j), zero)
            total = total + if_positive(gap, gap, zero - gap)
        store(error, 0, total)
        excess, going = total - each(tolerance), False
        for lane in range(LANES):
            going |= error[0, lane] > tolerance
        if not going:
            break
    for i in range(height):
        for j in range(width):
            store(kernel, i * width + j, load(u, i) * load(kernel, i * width + j) * load(v, j))
