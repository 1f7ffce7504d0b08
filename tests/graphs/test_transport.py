import numpy as np
import ot
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from fewcap import FewcapError
from fewcap.transport import sinkhorn


def problems(seed, count=8, height=7, width=5, uniform=False):
    """Problems of unequal size, with the padding scattered among the nodes."""
    draw = np.random.default_rng(seed)
    masses = []
    for size in (height, width):
        mass = (1 if uniform else draw.uniform(0.05, 1, (count, size))) * (draw.random((count, size)) < 0.75)
        mass[np.arange(count), draw.integers(size, size=count)] = 1
        masses.append(torch.tensor(mass / mass.sum(1, keepdims=True)))
    return torch.tensor(draw.uniform(0, 2, (count, height, width))), *masses


def unpadded(cost, a, b):
    for c, x, y in zip(cost.numpy(), a.numpy(), b.numpy(), strict=True):
        yield x[x > 0], y[y > 0], np.ascontiguousarray(c[x > 0][:, y > 0])


@given(st.integers(0, 10_000), st.integers(1, 9), st.integers(1, 9), st.sampled_from([1.0, 0.3, 0.1]))
def test_plans_and_costs_equal_pots(seed, height, width, epsilon):
    cost, a, b = problems(seed, 3, height, width)
    solved = sinkhorn(cost, a, b, epsilon, tolerance=1e-8)
    assert solved.converged.all()
    for n, (x, y, c) in enumerate(unpadded(cost, a, b)):
        plan = ot.sinkhorn(x, y, c, epsilon, numItermax=200_000, stopThr=1e-9)
        np.testing.assert_allclose(solved.plan[n][a[n] > 0][:, b[n] > 0], plan, atol=1e-5)
        assert solved.cost[n].item() == pytest.approx((plan * c).sum(), abs=1e-5)


def test_the_log_domain_path_gives_pots_entropic_plan():
    cost, a, b = problems(1, count=3)
    cost = cost + 500 * torch.arange(7)[:, None]  # the kernel underflows, but the plan is unchanged
    solved = sinkhorn(cost, a, b, 0.1, tolerance=1e-8)
    for n, (x, y, c) in enumerate(unpadded(cost, a, b)):
        plan = ot.sinkhorn(x, y, c, 0.1, method="sinkhorn_log", numItermax=50_000, stopThr=1e-9)
        np.testing.assert_allclose(solved.plan[n][a[n] > 0][:, b[n] > 0], plan, atol=1e-6)


@pytest.mark.parametrize("uniform", [False, True])
@pytest.mark.parametrize(("scale", "epsilon"), [(1, 1e-4), (1, 1e-8), (1e4, 0.1), (1e9, 0.1), (-1e3, 1e-3)])
def test_tiny_epsilon_and_large_costs_give_the_exact_optimum(scale, epsilon, uniform):
    cost, a, b = problems(2, count=40, height=12, width=8, uniform=uniform)
    solved = sinkhorn((scale * cost).float(), a.float(), b.float(), epsilon)
    assert solved.converged.all()
    exact = [ot.emd2(x, y, c - c.min()) + c.min() for x, y, c in unpadded(np.sign(scale) * cost, a, b)]
    np.testing.assert_allclose(solved.cost / abs(scale), exact, atol=2e-4)
    assert_close(solved.plan.sum(1), b.float(), atol=2e-5, rtol=0)
    assert_close(solved.plan.sum(2), a.float(), atol=2e-5, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
def test_a_problems_result_does_not_depend_on_its_batch(dtype):
    cost, a, b = problems(6, count=70)
    cost[3], a[40] = 1000 * cost[3], 0  # one for the log domain, and one that is empty
    cost = cost.to(dtype)
    together = sinkhorn(cost, a, b, tolerance=1e-3)
    alone = [sinkhorn(cost[n, None], a[n, None], b[n, None], tolerance=1e-3).plan for n in range(70)]
    assert torch.equal(together.plan, torch.cat(alone)) and together.plan.dtype == dtype


@pytest.mark.parametrize("shape", [(0, 3, 2), (2, 0, 2), (2, 3, 0)])
def test_empty_batches_and_graphs_cost_nothing(shape):
    solved = sinkhorn(torch.ones(shape), torch.ones(shape[:2]), torch.ones(shape[::2]))
    assert solved.cost.tolist() == [0] * shape[0] and solved.plan.shape == shape


def test_one_node_sends_everywhere():
    solved = sinkhorn(torch.tensor([[[1.0, 3.0]]]), torch.ones(1, 1), torch.tensor([[0.25, 0.75]]))
    assert solved.cost.item() == pytest.approx(2.5)


@pytest.mark.parametrize("epsilon", [0.1, 1e-4])
def test_costs_of_padding_are_never_read(epsilon):
    cost, a, b = problems(3)
    padding = (a == 0)[:, :, None] | (b == 0)[:, None, :]
    solved = sinkhorn(cost.masked_fill(padding, torch.nan), a, b, epsilon)
    assert_close(solved.cost, sinkhorn(cost, a, b, epsilon).cost)
    assert padding.any() and not solved.plan[padding].any()


def test_no_mass_costs_nothing_and_unequal_mass_does_not_converge():
    a, b = torch.tensor([[0.0, 0], [0, 0], [1, 1], [1, 1], [2, 2]]), torch.tensor([[0.0], [1], [0], [1], [4]])
    solved = sinkhorn(torch.ones(5, 2, 1), a, b)
    assert solved.cost.tolist() == pytest.approx([0, 0, 0, 2, 4])
    assert solved.converged.tolist() == [True, False, False, False, True]


@pytest.mark.parametrize("epsilon", [0.02, 1e-5])
def test_it_says_when_it_ran_out_of_iterations(epsilon):
    solved = sinkhorn(*problems(4, height=12, width=12), epsilon, max_iterations=2)
    assert not solved.converged.any() and solved.cost.isfinite().all()


def test_the_gradient_is_the_plan():
    cost, a, b = problems(5)
    solved = sinkhorn(cost.requires_grad_(), a, b)
    solved.cost.sum().backward()
    assert_close(cost.grad, solved.plan)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"a": torch.ones(1, 3)}, "shapes"),
        ({"b": -torch.ones(1, 2)}, "negative"),
        ({"b": torch.tensor([[1, torch.nan]])}, "finite"),
        ({"cost": torch.tensor([[[1, torch.nan], [1, 1]]])}, "finite"),
        ({"epsilon": 0}, "positive"),
        ({"cost": torch.full((1, 2, 2), torch.inf)}, "finite"),
    ],
)
def test_bad_problems_are_refused(change, message):
    with pytest.raises(FewcapError, match=message):
        sinkhorn(**{"cost": torch.ones(1, 2, 2), "a": torch.ones(1, 2), "b": torch.ones(1, 2), **change})
