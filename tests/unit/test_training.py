import pickle
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import implicit_bias as ib
from implicit_bias import optimizers

SIX = ib.datasets.six_points()
THREE = ib.datasets.three_classes()
INSEPARABLE = ib.Dataset.from_signed([[1.0], [1.0], [-1.0]])


def numpy_adam(w, grad, t, state):
    m, v = state.get("moments", (0, 0))
    masses = 1 - 0.9**t, 1 - 0.999**t
    step, *state["moments"] = optimizers.adam_step(
        grad, grad**2, m, v, *masses, 0.01, 0.9, 0.999, 1e-8, 0
    )
    w += step
    return w


def test_first_steps_match_their_closed_form():
    run = ib.train(ib.Dataset.from_signed([[2.0]]), ib.GD(1), 2, record=[1, 0, 1])
    assert run.t.tolist() == [0, 1, 2]
    np.testing.assert_allclose(run.w[:, 0], [0, 1, 1 + 2 / (1 + np.exp(2))])
    np.testing.assert_allclose(run.log_loss[0], np.log(np.log(2)))
    assert run.margin(2).tolist() == [0, 2, 2]
    np.testing.assert_allclose(run.angle([3.0]), [90, 0, 0])


def test_margins_and_angles_of_a_known_iterate():
    run = ib.train(ib.Dataset.from_signed([[1, 0], [0, 4]]), ib.GD(1), 0, w0=[3, 4])
    found = [run.margin(p)[0] for p in (1, 2, np.inf, "inf", 1000)]
    np.testing.assert_allclose(found, [3 / 7, 3 / 5, 3 / 4, 3 / 4, 3 / 4])
    assert run.angle([3 - 4e-12, 4 + 3e-12])[0] == pytest.approx(np.degrees(1e-12), 1e-3, abs=0)


def test_default_record_is_short_and_ends_at_the_last_step():
    run = ib.train(SIX, ib.GD(1), 1e6)
    assert 200 < len(run.t) <= 400
    assert (run.t[0], run.t[-1]) == (1, 10**6) and run.stepped.all()


def test_seed_fixes_a_run_whatever_is_recorded():
    def last(seed, record):
        return ib.train(SIX, ib.Adam(0.1), 2e5, batches=ib.Batches(2), seed=seed, record=record)

    assert np.array_equal(last(3, None).w[-1], last(3, []).w[-1])
    assert not np.array_equal(last(3, None).w[-1], last(4, None).w[-1])


@pytest.mark.parametrize("number", [np.float32, np.uint8, np.array])
def test_numpy_scalars_are_accepted(number):
    expected = ib.train(SIX, ib.GD(2), 9, batches=ib.Batches(3), seed=4).w
    rules, options = [ib.GD(number(2)), ib.GD(lambda t: number(2))], {"seed": number(4)}
    for run in ib.sweep(SIX, rules, number(9), batches=ib.Batches(number(3)), **options):
        assert np.array_equal(run.w, expected)


def test_schedule_counts_from_one_across_chunks():
    run = ib.train(ib.Dataset.from_signed([[1.0]]), ib.SignGD(lambda t: t), 250_000)
    assert np.array_equal(run.w[:, 0], run.t * (run.t + 1) / 2)


@pytest.mark.parametrize("data", [SIX, THREE])
@pytest.mark.parametrize("batches", [None, ib.Batches(2, "shuffle")])
def test_rule_run_in_numpy_matches_the_compiled_one(data, batches):
    own, compiled = (
        ib.train(data, rule, 300, batches=batches) for rule in (numpy_adam, ib.Adam(0.01))
    )
    np.testing.assert_allclose(own.w, compiled.w, atol=1e-12)
    assert own.name == "numpy_adam"


def test_function_rule_warns_on_underflow():
    with pytest.warns(RuntimeWarning, match="underflow"):
        ib.train(ib.datasets.two_axes(), lambda w, grad, t, state: w - np.sign(grad), 100)


@pytest.mark.parametrize("labels", [[0, 1, 1], [0, 1, 2]])
@pytest.mark.parametrize("size", [0, 1])
def test_zero_column_keeps_its_initial_weight(labels, size):
    data = ib.Dataset(size * np.array([[0, 1, 0, 2], [0, -1, 0, 1], [0, 3, 0, -2]]), labels)
    w0 = np.random.default_rng(0).normal(size=data.weight_shape)
    own, compiled = (ib.train(data, rule, 50, w0=w0) for rule in (numpy_adam, ib.Adam(0.01)))
    np.testing.assert_allclose(own.w, compiled.w, atol=1e-12)
    assert np.array_equal(compiled.w[-1][..., ::2], w0[..., ::2])


def test_data_that_cannot_be_separated_trains_to_its_minimizer():
    assert ib.train(INSEPARABLE, ib.GD(1), 1000).w[-1, 0] == pytest.approx(np.log(2))


@pytest.mark.parametrize("rule", [ib.GD(30), lambda w, grad, t, state: w - 30 * grad])
def test_divergence_is_raised_with_the_steps_before_it(rule):
    with pytest.raises(ib.DivergenceError, match="diverged at step 3") as caught:
        ib.train(INSEPARABLE, rule, 100, "exponential")
    run = (
        pickle.loads(pickle.dumps(caught.value)).run
        if isinstance(rule, ib.GD)
        else caught.value.run
    )
    assert run.t.tolist() == [1, 2] and run.w[0, 0] == pytest.approx(10)


def test_loss_that_overflows_on_the_last_step_is_divergence():
    with pytest.raises(ib.DivergenceError, match="step 2"):
        ib.train(INSEPARABLE, ib.GD(30), 2, "exponential")


def test_large_loss_increase_warns():
    with pytest.warns(RuntimeWarning, match="may be diverging"):
        ib.train(INSEPARABLE, ib.GD(1e4), 101)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ib.GD(-0.1), "lr must be positive"),
        (lambda: ib.GD(np.nan), "finite"),
        (lambda: ib.GD("0.1"), "must be a number"),
        (lambda: ib.Momentum(0.1, beta=1), "beta must be at least 0 and below 1"),
        (lambda: ib.Adam(0.1, (0.9, 0.999)), "beta1 must be a number"),
        (lambda: ib.L2Adam(0.1, beta2=1.0), "beta2"),
        (lambda: ib.SignGD(0.1, eps=-1), "eps must be at least 0"),
        (lambda: ib.Adam(0.1, bias_correction="no"), "True or False"),
        (lambda: ib.Batches(0), "batch size"),
        (lambda: ib.Batches(2, "random"), "unknown sampling 'random'"),
        (lambda: ib.train(SIX.Z, ib.GD(1), 5), "ib.Dataset"),
        (lambda: ib.train(SIX, "adam", 5), "unknown optimizer"),
        (lambda: ib.train(SIX, ib.GD, 5), "unknown optimizer"),
        (lambda: ib.train(SIX, lambda w, grad: w, 5), r"\(w, grad, t, state\)"),
        (lambda: ib.train(SIX, lambda w, grad, t, state: None, 5), "must return the next w"),
        (lambda: ib.train(SIX, ib.GD(1), 1e30), r"limit of 1e\+10"),
        (lambda: ib.train(SIX, ib.GD(1), 10**400), "steps"),
        (lambda: ib.train(SIX, ib.GD(1), -1), "steps must be at least 0"),
        (lambda: ib.train(SIX, ib.GD(1), 2.5), "whole number"),
        (lambda: ib.train(SIX, ib.GD(1), 5, loss="hinge"), "unknown loss 'hinge'"),
        (lambda: ib.train(THREE, ib.GD(1), 5, loss="exponential"), "two classes"),
        (lambda: ib.train(SIX, ib.GD(1), 5, batches=ib.Batches(7)), "larger than the data"),
        (lambda: ib.train(SIX, ib.GD(1), 5, batches=2), r"ib.Batches\(size\)"),
        (lambda: ib.train(SIX, ib.GD(1), 5, w0=[1, 2, 3]), r"w0 must have shape \(2,\)"),
        (lambda: ib.train(SIX, ib.GD(1), 5, w0=[1, np.nan]), "w0 has a NaN"),
        (lambda: ib.train(SIX, ib.GD(1), 5, w0=[1, 10**400]), "w0 .* too large"),
        (lambda: ib.train(SIX, ib.GD(1), 5, w0=np.ma.masked_equal([1, 2], 2)), "masked"),
        (lambda: ib.train(SIX, ib.GD(1), 5, seed=-1), "seed"),
        (lambda: ib.train(SIX, ib.GD(1), 5, record=[6]), "from 0 to 5, not 6"),
        (lambda: ib.train(SIX, ib.GD(1), 5, record=[1.5]), "not 1.5"),
        (lambda: ib.train(SIX, ib.GD(1), 5, record=3), "list the steps"),
        (lambda: ib.train(SIX, ib.GD(1), 1e10, record=range(10**10)), "keep fewer"),
        (lambda: ib.train(SIX, ib.GD(lambda t: 3.0 - t), 5), "step size at t = 4"),
        (lambda: ib.train(SIX, ib.GD(lambda t: None), 5), "step size at t = 1"),
        (lambda: ib.train(SIX, ib.GD(1), 5).margin(0.5), "norm must be at least 1"),
        (lambda: ib.train(SIX, ib.GD(1), 5).angle([0, 0]), "zero vector"),
    ],
)
def test_invalid_input_raises_with_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


@pytest.mark.parametrize("data", [SIX, ib.distributions.basis_vectors(3)])
@pytest.mark.slow
def test_memory_does_not_grow_with_the_steps(data, monkeypatch):
    # Chunks then reach their largest size, however slow the machine is.
    monkeypatch.setattr("implicit_bias.training.compiled.driver._CHUNK_SECONDS", 1e9)

    def measure_peak(steps):
        tracemalloc.start()
        ib.train(data, ib.Adam(0.01), steps, batches=ib.Batches(2))
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    measure_peak(1)
    assert measure_peak(3e6) < 1.1 * measure_peak(3e5)


def test_importing_and_training_load_no_solver_or_plotting_library():
    code = (
        "import sys, implicit_bias as ib; ib.train(ib.datasets.six_points(), ib.GD(1), 5);"
        "heavy = {'cvxpy', 'matplotlib', 'ipywidgets', 'anywidget', 'pandas', 'sklearn'};"
        "ib.max_margin; print(heavy & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    "call", ["train(data, ib.GD(1), 1e10)", "sweep(data, [ib.GD(1)] * 5, 1e10)"]
)
@pytest.mark.slow
def test_long_run_shows_progress_and_can_be_interrupted(call, monkeypatch):
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    code = (
        "import signal, implicit_bias as ib; data = ib.datasets.six_points();"
        f"signal.signal(signal.SIGINT, signal.default_int_handler); ib.{call}"
    )
    child = subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE)
    try:
        assert b"%|" in child.stderr.read(20)
        child.send_signal(signal.SIGINT)
        # Left alone the run would take a quarter of an hour.
        assert b"KeyboardInterrupt" in child.communicate(timeout=60)[1]
    finally:
        child.kill()
