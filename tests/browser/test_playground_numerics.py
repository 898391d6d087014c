"""The playground's numbers against the library's."""

from urllib.parse import quote

import numpy as np
import pytest

import implicit_bias as ib
from browser.playground_driver import SIGNED
from implicit_bias.labs.playground import CONFIG, METHODS, PRESETS, make_optimizers, read_sources

SEPARABLE = [name for name in PRESETS if name != "Not separable"]
RUN = """([name, Z, settings, times]) => {
    const runner = new numerics.Runner(name, Z, settings, times);
    while (!runner.done) runner.advance();
    return [runner.path, runner.handover];
}"""


@pytest.fixture(scope="module")
def numerics(browser):
    """A blank page that holds the numerics alone."""
    page = browser.new_page()
    url = "data:text/javascript," + quote(read_sources("_numerics.js"))
    page.evaluate("async (address) => { window.numerics = await import(address); }", url)
    yield page
    page.close()


def run_in_browser_and_library(numerics, name, Z, times, lr=0.03, eps=1e-8, beta2=0.9, decay=0.03):
    """The browser's path and handover step, and the library's run over the real steps."""
    settings = {"lr": lr, "eps": eps, "beta2": beta2, "decay": decay, "beta": CONFIG["beta"]}
    path, handover = numerics.evaluate(RUN, [name, Z, settings, times])
    optimizer = make_optimizers(lr, eps, beta2, decay)[METHODS.index(name)]
    stepped_times = [t for t in times if t <= 1e5]
    run = ib.train(ib.Dataset.from_signed(Z), optimizer, stepped_times[-1], record=stepped_times)
    return np.array(path), handover, run


@pytest.mark.firefox
@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("name", METHODS)
def test_iterates_match_the_library(numerics, name, preset):
    path, _, run = run_in_browser_and_library(
        numerics, name, SIGNED[preset], [1, 2, 10, 100, 5000], 0.01, 1e-4, 0.999
    )
    np.testing.assert_allclose(path, run.w, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize(
    "name, Z",
    [
        ("SignGD", SIGNED["Five points"]),
        ("SignGD", SIGNED["A tie in ℓ∞"]),
        ("Normalized GD", SIGNED["Five points"]),
        ("Normalized GD", SIGNED["A tie in ℓ∞"]),
        ("Signum", SIGNED["Five points"]),
        ("Signum", [[0.1, 0], [1, 1]]),
        ("Lion", SIGNED["A tie in ℓ∞"]),
        ("Lion", [[0.5, 0], [0.7, 0]]),
        ("Adam", SIGNED["A tie in ℓ∞"]),
        ("Adam", [[0.1, 0], [1, 1]]),  # One coordinate's gradient falls far faster than its v.
        ("Adam", [[0.5, 0], [0.7, 0]]),  # One coordinate never has a gradient.
        ("Adam", [[0.5, 0.5], [0.5, -0.5]]),  # One coordinate's gradient cancels exactly.
    ],
)
def test_iterates_match_where_the_gradient_underflows(numerics, name, Z):
    path, _, run = run_in_browser_and_library(
        numerics, name, Z, [1000, 100_000], lr=0.1, eps=0, decay=0
    )
    assert run.data.scores(run.w[-1]).min() > 900
    np.testing.assert_allclose(path, run.w, rtol=1e-8)


@pytest.mark.parametrize("preset", ["Two margins", "Five points"])
def test_chaotic_adam_reaches_the_same_margin(numerics, preset):
    Z = SIGNED[preset]
    path, _, run = run_in_browser_and_library(numerics, "Adam", Z, [100_000], eps=0)
    least = (Z @ path[-1]).min()
    assert least > 1000
    # Rounding moves the iterate by a step or two, which is this share of its length.
    assert least / abs(path[-1]).max() == pytest.approx(run.margin(np.inf)[-1], abs=2 / 100_000)
    assert least == pytest.approx(run.data.scores(run.w[-1]).min(), rel=1e-4)


@pytest.mark.parametrize("Z", [*map(SIGNED.get, SEPARABLE), [[0.9, 0.03], [-0.8, 0.05]]])
@pytest.mark.parametrize(
    "name, eps", [("GD", 0), ("Momentum", 0), ("Adam", 1e-30), ("Adam", 1e-8), ("Adam", 0.01)]
)
def test_the_flow_matches_extend(numerics, name, eps, Z):
    times = [1e4, 3e4, 1e5, 3e5, 1e6, 1e10, 1e30, 1e100, 1e300]
    path, handover, run = run_in_browser_and_library(numerics, name, Z, times, eps=eps)
    extended = ib.extend(run, to=1e300)
    assert handover is not None and len(path) == len(times)
    expected = extended.w[np.isin(extended.t, times[-4:])]
    errors = np.linalg.norm(path[-4:] - expected, axis=1) / np.linalg.norm(expected, axis=1)
    assert errors.max() < 1e-3  # The tolerance of `extend` itself.


def test_runs_with_no_flow_end_with_their_real_steps(numerics):
    for name, preset in [("SignGD", "Five points"), ("GD", "Not separable")]:
        path, handover, _ = run_in_browser_and_library(
            numerics, name, SIGNED[preset], [1e4, 1e5, 1e10]
        )
        assert handover is None and len(path) == 2


@pytest.mark.parametrize("norm, p", [("l2", 2), ("linf", np.inf)])
def test_optima_match_the_solver(numerics, norm, p):
    rng = np.random.default_rng(0)
    # A coarse grid makes ties, repeats, zeros and barely inseparable sets common.
    drawn = [rng.integers([-1, -4], 5, (rng.integers(1, 7), 2)) / 4 for _ in range(60)]
    seen = set()
    for Z in [*map(np.array, SIGNED.values()), *drawn]:
        actual = numerics.evaluate("([Z, norm]) => numerics.maxMargin(Z, norm)", [Z.tolist(), norm])
        seen.add(actual and actual["unique"])
        if actual is None:
            with pytest.raises(ib.NotSeparableError):
                ib.max_margin(ib.Dataset.from_signed(Z), p)
            continue
        best = ib.max_margin(ib.Dataset.from_signed(Z), p)
        assert actual["unique"] == best.unique, Z
        for end in actual["ends"]:
            assert np.linalg.norm(end, p) == pytest.approx(1)
            assert [(Z @ end).min(), actual["margin"]] == pytest.approx([best.margin] * 2)
            assert not best.unique or end == pytest.approx(best.direction, abs=1e-6)
    assert seen == ({None, True} if p == 2 else {None, True, False})
