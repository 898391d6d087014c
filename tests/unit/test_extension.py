import numpy as np
import pytest
from scipy.optimize import brentq

import implicit_bias as ib

SIX = ib.datasets.six_points()
METHODS = [
    ib.GD(1),
    ib.Momentum(0.5),
    ib.Adam(0.01),
    ib.Adam(0.01, eps=0, eps_root=1e-4),
    ib.Adam(0.001, 0.9, 0.9, eps=1e-30),
    ib.SignGD(0.001, eps=1e-2),
    ib.L2Adam(0.001, eps=1e-2),
    ib.Momentum(0.5, nesterov=True),
    ib.RMSprop(0.001, eps=1e-2),
]


def compute_closed_form(t, h):
    """w_hat log t + w_tilde on the six points, from the two support vectors and their weights."""
    support, weights = np.array([[-0.6, 0.8], [0.6, 0.2]]), np.array([5 / 3, 10 / 3])
    return np.linalg.solve(support, np.log(t) + np.log(h / (6 * weights)))


@pytest.mark.parametrize("optimizer", METHODS, ids=repr)
@pytest.mark.parametrize("loss", ["logistic", "exponential"])
def test_step_1e300_is_the_closed_form(optimizer, loss):
    extended = ib.extend(ib.train(SIX, optimizer, 100, loss), to=1e300)
    assert extended.t[-1] == 1e300 and (np.diff(extended.t) > 0).all()
    for t in (1e20, 1e100, 1e300):
        expected = compute_closed_form(t, optimizer.effective_step)
        np.testing.assert_allclose(extended.w[extended.t == t][0], expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("data", "optimizer", "batches"),
    [
        *((SIX, optimizer, None) for optimizer in METHODS),
        (ib.datasets.off_span(), ib.Momentum(0.04, 0.99), None),
        (ib.datasets.degenerate(), ib.GD(2), None),
        (ib.datasets.three_classes(), ib.Adam(0.01, eps=1e-4), None),
        (SIX, ib.Momentum(0.1), ib.Batches(1)),
        (SIX, ib.Adam(0.01, eps=1e-4), ib.Batches(2, "shuffle")),
    ],
    ids=repr,
)
@pytest.mark.slow
def test_handover_error_bounds_the_error_of_a_long_run(data, optimizer, batches):
    extended = ib.extend(ib.train(data, optimizer, 100, batches=batches), to=5e6)
    assert extended.handover < 1e6
    real = ib.train(data, optimizer, 5e6, batches=batches, record=extended.t)
    assert np.array_equal(extended.w[extended.stepped], real.w[extended.stepped])
    distance = np.linalg.norm(real.w[-1] - real.w[extended.stepped][-1])
    deviation = np.linalg.norm((extended.w - real.w).reshape(len(extended.t), -1), axis=1).max()
    assert deviation < extended.handover_error * distance


def test_soft_sign_matches_its_exact_path():
    lr, eps = 1e-4, 1e-3
    extended = ib.extend(ib.train(ib.datasets.two_axes(), ib.SignGD(lr, eps=eps), 100), to=1e9)
    assert extended.w[extended.stepped][-1, 0] < np.log(1 / (2 * eps)), (
        "the bend should be integrated"
    )

    def time_residual(w, a, t):
        return (1 + 2 * eps / a) * w + 2 * eps / a**2 * np.expm1(a * w) - lr * t

    exact = [[brentq(time_residual, 0, 30, (a, t)) for a in (1, 4)] for t in extended.t]
    np.testing.assert_allclose(extended.w, exact, rtol=0, atol=lr)


def test_epsilon_whose_square_underflows():
    optimizer = ib.SignGD(0.1, eps=1e-200)
    extended = ib.extend(ib.train(SIX, optimizer, 100), to=1e100)
    np.testing.assert_allclose(extended.w[-1], compute_closed_form(1e100, 1e199), rtol=0, atol=1e-6)


def test_steps_whose_squares_underflow():
    extended = ib.extend(ib.train(SIX, ib.GD(1e-200), 100), to=1e300)
    np.testing.assert_allclose(
        extended.w[-1], compute_closed_form(1e300, 1e-200), rtol=0, atol=1e-6
    )


def test_extend_after_a_stationary_phase_matches_the_closed_form():
    extended = ib.extend(ib.train(SIX, ib.GD(1000), 100), to=1e300)
    assert np.array_equal(extended.w[extended.t == 1e20], extended.w[extended.t == 100])
    np.testing.assert_allclose(extended.w[-1], compute_closed_form(1e300, 1000), rtol=0, atol=1e-6)


def test_extend_rejects_early_convergence():
    # Far on the wrong side the logistic loss is linear, so the flow fits until the run overshoots.
    data, optimizer, w0 = ib.datasets.off_span(), ib.Momentum(0.5, 0.95), [-1e5, 0]
    extended = ib.extend(ib.train(data, optimizer, 1000, w0=w0), to=1e6)
    np.testing.assert_allclose(
        extended.w[-1], ib.train(data, optimizer, 1e6, w0=w0).w[-1], atol=1e-3
    )


def test_near_target_is_stepped_without_mutating_the_run():
    run = ib.train(SIX, ib.Adam(0.01), 100, batches=ib.Batches(2))
    for _ in range(2):
        near = ib.extend(run, to=500)
        assert near.stepped.all() and near.handover is None
        assert np.array_equal(
            near.w[-1], ib.train(SIX, ib.Adam(0.01), 500, batches=ib.Batches(2)).w[-1]
        )


def test_extended_run_extends_again():
    extended = ib.extend(ib.extend(ib.train(SIX, ib.GD(1), 100), to=1e20), to=1e50)
    np.testing.assert_allclose(extended.w[-1], compute_closed_form(1e50, 1), rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("data", "optimizer", "batches", "reason"),
    [
        (SIX, ib.Adam(0.01, eps=0), None, "ε = 0"),
        (SIX, ib.NormalizedGD(0.1), None, "ε = 0"),
        (SIX, ib.GD(lambda t: 1 / t), None, "schedule"),
        (SIX, lambda w, grad, t, state: w - grad, None, "no limiting flow is known"),
        (ib.Dataset.from_signed([[1.0], [-2.0]]), ib.GD(1), None, "separable"),
        (SIX, ib.Adam(0.01, beta2=1 - 1e-7), None, "below the warm-up length"),
        (SIX, ib.SignGD(1e-3, eps=1e-100), None, "step is too large"),
        (SIX, ib.GD(1), ib.Batches(1), "batches are noisy"),
    ],
)
def test_extension_error_gives_its_reason(data, optimizer, batches, reason):
    run = ib.train(data, optimizer, 100, batches=batches)
    with pytest.raises(ib.ExtensionError, match=reason):
        ib.extend(run, tolerance=1e-4, max_steps=5e4)


@pytest.mark.parametrize("to", [50, 1e301, np.nan, "far"])
def test_invalid_target_raises(to):
    with pytest.raises(ValueError, match="to must"):
        ib.extend(ib.train(SIX, ib.GD(1), 100), to=to)


def test_flow_too_large_to_integrate_is_rejected_before_any_step():
    run = ib.train(ib.Dataset.from_signed(np.ones((2, 2001))), ib.GD(1), 1)
    with pytest.raises(ib.ExtensionError, match="at most 2,000 weights"):
        ib.extend(run)


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_extend_is_equivariant_to_the_scale_of_the_data(scale):
    data = ib.Dataset.from_signed(scale * SIX.Z)
    extended = ib.extend(ib.train(data, ib.GD(scale**-2), 100), to=1e100)
    np.testing.assert_allclose(scale * extended.w[-1], compute_closed_form(1e100, 1), atol=1e-6)


def test_extend_names_constant_features():
    run = ib.train(ib.Dataset(np.ones((3, 2)), [0, 1, 0]), ib.GD(1), 5)
    with pytest.raises(ib.ExtensionError, match="every feature is constant"):
        ib.extend(run)
