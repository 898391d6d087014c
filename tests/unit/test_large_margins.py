"""Runs far past float64's underflow, against the textbook updates in 50-digit arithmetic."""

from dataclasses import dataclass

import mpmath
import numpy as np
import pytest
from numba import njit

import implicit_bias as ib
from implicit_bias.batches import Sampler
from implicit_bias.training.compiled import slopes, vectors

DENSE = ib.Dataset.from_signed([[0.6, -0.2], [0.4, 0.05], [0.3, 0.55], [0.7, 0.3], [0.5, 0.4]])
SPARSE = ib.Dataset.from_signed([[1, 0, 0, 0], [0, 4, 0, 0], [0, 5, 0, 2], [2, 0, 0, 0]])
SPARSE_CLASSES = ib.Dataset([[1, 0, 0], [0, 3, 0], [0, 0, 2]], ["a", "b", "c"])


def compute_exact_iterate(data, optimizer, steps, loss="logistic", batches=None, w0=None):
    settings = {"beta1": 0, "beta2": 0, "eps": 0, "eps_root": 0, **vars(optimizer)}
    lr, beta1, beta2, eps, eps_root = (
        mpmath.mpf(settings[name]) for name in ("lr", "beta1", "beta2", "eps", "eps_root")
    )
    to_mpmath = np.vectorize(mpmath.mpf, otypes=[object])
    points = to_mpmath(data.Z).reshape(data.n, len(data.classes) - 1, -1)
    w = to_mpmath(np.zeros(points.shape[-1]) if w0 is None else np.array(w0, float))
    rows = Sampler(batches, data.n).draw(steps) if batches else [range(data.n)] * steps
    m = v = 0 * w
    for t, batch in enumerate(rows, 1):
        grad = 0 * w
        for i in batch:
            decays = np.array([mpmath.exp(-score) for score in points[i] @ w])
            slopes = decays if loss == "exponential" else decays / (1 + decays.sum())
            grad = grad - slopes @ points[i] / len(batch)
        is_global = isinstance(optimizer, ib.NormalizedGD | ib.L2Adam)
        m = m * beta1 + grad * (1 - beta1)
        v = v * beta2 + (0 * w + grad @ grad if is_global else grad * grad) * (1 - beta2)
        sizes = [mpmath.sqrt(x / (1 - beta2**t) + eps_root) + eps for x in v]
        w = w - [lr * a / (1 - beta1**t) / b if b else 0 for a, b in zip(m, sizes, strict=True)]
    return w.astype(float).reshape(data.weight_shape)


CASES = {
    "sign": (DENSE, ib.SignGD(4.1), 1200, {}),
    "normalized": (DENSE, ib.NormalizedGD(4), 1500, {}),
    "normalized-exponential": (DENSE, ib.NormalizedGD(4), 1500, {"loss": "exponential"}),
    "l2-adam": (DENSE, ib.L2Adam(3, 0.01, 0.02, eps=0), 2000, {}),
    "sparse-sign": (SPARSE, ib.SignGD(3), 700, {}),
    "sparse-adam": (SPARSE, ib.Adam(1, 0.01, 0.01, eps=0), 2500, {}),
    "sparse-adam-memory": (SPARSE, ib.Adam(0.02, 0.9, 0.9, eps=0), 400, {"w0": [2e3, 3e3, 0, 0]}),
    "sparse-normalized": (SPARSE, ib.NormalizedGD(0.2), 300, {"w0": [2e3, 510, 0, 0]}),
    "sparse-batches": (SPARSE, ib.SignGD(3), 2000, {"batches": ib.Batches(1)}),
    "sparse-adam-batches": (
        SPARSE,
        ib.Adam(0.01, 0.5, 0.9, eps=0),
        500,
        {"batches": ib.Batches(2, "iid"), "w0": [2e3, 3e3, 0, 0]},
    ),
    "softmax-sign": (SPARSE_CLASSES, ib.SignGD(2), 600, {}),
    "softmax-adam": (SPARSE_CLASSES, ib.Adam(1, 1e-4, 1e-4, eps=0), 1200, {}),
    "negative-scores": (DENSE, ib.SignGD(9.7), 900, {"loss": "exponential", "w0": [-2500, 10]}),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_zero_epsilon_matches_mpmath_at_margins_in_the_thousands(case):
    data, optimizer, steps, options = CASES[case]
    with mpmath.workdps(50):
        expected = compute_exact_iterate(data, optimizer, steps, **options)
    assert data.scores(expected).min() > 1500
    run = ib.train(data, optimizer, steps, **options)
    np.testing.assert_allclose(run.w[-1], expected, rtol=1e-10, atol=1e-9)


@pytest.mark.parametrize("placement", [{"eps": 1e-250}, {"eps": 0, "eps_root": 1e-300}])
def test_tiny_epsilon_is_rescaled_too(placement):
    optimizer = ib.Adam(1, 0.01, 0.01, **placement)
    with mpmath.workdps(50):
        expected = compute_exact_iterate(SPARSE, optimizer, 900)
    assert 330 < expected[0] < 600, "epsilon should have stopped the run"
    np.testing.assert_allclose(ib.train(SPARSE, optimizer, 900).w[-1], expected, rtol=1e-10)


@pytest.mark.slow
def test_chaotic_adam_matches_the_exact_margin():
    optimizer = ib.Adam(1, 0.5, 0.5, eps=0)
    with mpmath.workdps(50):
        expected = compute_exact_iterate(DENSE, optimizer, 6000)
    w = ib.train(DENSE, optimizer, 6000).w[-1]
    assert DENSE.scores(expected).min() > 1500
    # Rounding is amplified until the two runs differ by a few steps, but no further.
    assert DENSE.scores(w).min() == pytest.approx(
        DENSE.scores(expected).min(), abs=5 * optimizer.lr
    )


@pytest.mark.parametrize("seed", range(5))
def test_adam_with_zero_betas_is_sign_descent_at_any_gradient_scale(seed):
    data, options = ib.datasets.random_separable(12, 3, seed), {"batches": ib.Batches(1)}
    w0 = 500 * ib.max_margin(data).direction
    adam = ib.train(data, ib.Adam(0.5, 0, 0, eps=0), 5000, w0=w0, **options)
    assert np.array_equal(adam.w, ib.train(data, ib.SignGD(0.5), 5000, w0=w0, **options).w)


def test_symmetric_data_cancels_exactly():
    data = ib.Dataset.from_signed([[0.5, 0.3], [0.5, -0.3]])
    assert not ib.train(data, ib.SignGD(1), 5000).w[:, 1].any()


def test_log_loss_is_exact_when_the_loss_underflows():
    run = ib.train(ib.Dataset.from_signed([[1.0], [2.0]]), ib.SignGD(1), 5000)
    assert run.log_loss[-1] == pytest.approx(-5000 - np.log(2), rel=1e-15)


@njit
def exp_in_place(address):
    numbers = vectors.as_floats(address)
    one, zero = vectors.broadcast(1.0), vectors.broadcast(0.0)
    vectors.store(numbers, 0, slopes.divide_by_exp(one, zero, 0 - vectors.load(numbers, 0)))


def exp(x):
    numbers = np.full(vectors.WIDTH, x, float)
    exp_in_place(numbers.ctypes.data)
    return numbers[-1]


def test_vectorized_exponential_is_accurate_and_saturates():
    random = np.random.default_rng(0)
    for x in [*random.uniform(-708, 708, 2000), *random.normal(size=2000)]:
        assert abs(exp(x) - float(mpmath.exp(x))) <= 4 * np.finfo(float).eps * np.exp(x)
    assert [exp(x) for x in (-1e300, -710.0, 0.0, 710.0, np.inf)] == [0, 0, 1, np.inf, np.inf]
    assert np.isnan(exp(np.nan))


@dataclass(frozen=True)
class NumpyLinear(ib.models.Linear):
    """The compiled loop does not know this model."""


@pytest.mark.parametrize(
    "case", ["l2-adam", "sparse-adam-batches", "softmax-sign", "negative-scores"]
)
def test_numpy_loop_rescales(case):
    data, optimizer, steps, options = CASES[case]
    fast, slow = (
        ib.train(data, optimizer, steps, model=m, **options) for m in (None, NumpyLinear())
    )
    np.testing.assert_allclose(slow.w[-1], fast.w[-1], rtol=1e-10, atol=1e-9)


def map_singular_values(m, function):
    matrix = mpmath.matrix(m.tolist())
    left, sizes, right = mpmath.svd_r(matrix / mpmath.mnorm(matrix, "f"))
    return np.array((left * mpmath.diag([function(x, sizes[0]) for x in sizes]) * right).tolist())


def quintic(x, largest):
    for _ in range(5):
        x = 3.4445 * x - 4.775 * x**3 + 2.0315 * x**5
    return x


sign = np.vectorize(mpmath.sign, otypes=[object])
CLASSES = ib.Dataset([[1, 0.3, 0.1], [-0.2, 1.1, 0.4], [0.1, -0.5, 0.9]], [0, 1, 2])
# The optimizer; its memory's decay, and the gain and power of the gradient in it;
# and its direction, from the gradient and the old and new memory.
MODERN = {
    "lion": (ib.Lion(0.3, 0.5, 0.8, 1e-5), 0.8, 0.2, 1, lambda g, old, m: sign(old + g)),
    "signum": (ib.Signum(0.3, 0.5), 0.5, 0.5, 1, lambda g, old, m: sign(m)),
    "rmsprop": (ib.RMSprop(0.05, 0.5, 0), 0.5, 0.5, 2, lambda g, old, v: g / v**0.5),
    "adagrad": (ib.Adagrad(0.3, 0), 1, 1, 2, lambda g, old, v: g / v**0.5),
    "adamw": (ib.AdamW(0.05, 1e-5, 0, 0, 0), 0, 1, 2, lambda g, old, v: g / v**0.5),
    "steepest": (
        ib.SteepestDescent(0.05, 1.5, 0.5),
        *(0.5, 0.5, 1),
        lambda g, old, m: m * abs(m) / (abs(m) ** 3).sum() ** (mpmath.mpf(2) / 3),
    ),
    "muon": (
        ib.Muon(0.05, 0.5),
        *(0.5, 0.5, 1),
        lambda g, old, m: map_singular_values(m, lambda x, largest: int(x > 1e-12 * largest)),
    ),
    "muon-rounds": (
        ib.Muon(0.005, 0.5, nesterov=True, newton_schulz=5),
        *(0.5, 0.5, 1),
        lambda g, old, m: map_singular_values(m + g, quintic),
    ),
}


@pytest.mark.parametrize("model", [None, NumpyLinear()], ids=["compiled", "numpy"])
@pytest.mark.parametrize("case", MODERN)
def test_other_optimizers_match_mpmath_at_a_margin_of_3000(case, model):
    optimizer, decay, gain, power, direction = MODERN[case]
    best, to_mpmath = ib.max_margin(CLASSES), np.vectorize(mpmath.mpf, otypes=[object])
    w0 = 3000 * best.direction / best.margin + np.random.default_rng(0).normal(size=(3, 3))
    with mpmath.workdps(50):
        w, Z = to_mpmath(w0), to_mpmath(CLASSES.Z)
        memory = 0 * w
        for _ in range(40):
            decays = np.array([mpmath.exp(-score) for score in Z @ w.ravel()])
            grad, old = (decays @ Z / -3).reshape(3, 3), memory
            memory = old * decay + grad**power * gain
            shrunk = w * (1 - optimizer.lr * getattr(optimizer, "weight_decay", 0))
            w = shrunk - direction(grad, old, memory) * optimizer.lr
    run = ib.train(CLASSES, optimizer, 40, w0=w0, model=model)
    assert CLASSES.scores(run.w[-1]).min() > 2900 and abs(run.w[-1] - w0).max() > optimizer.lr
    np.testing.assert_allclose(run.w[-1], w.astype(float), rtol=0, atol=1e-9)
