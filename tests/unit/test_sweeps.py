from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from threading import get_ident

import numpy as np
import pytest

import implicit_bias as ib

DATA = ib.datasets.random_separable(19, 7, seed=2)
RATES = np.geomspace(1e-2, 3, 21)


def own_gd(w, grad, t, state):
    return w - grad


def assert_same_as_train(runs, optimizers, steps, data=DATA, **options):
    for run, optimizer in zip(runs, optimizers, strict=True):
        alone = ib.train(data, optimizer, steps, **options)
        assert run.optimizer == optimizer
        assert np.array_equal(run.t, alone.t) and np.array_equal(run.w, alone.w)


@pytest.mark.parametrize(
    "make",
    [
        ib.GD,
        lambda lr: ib.Momentum(lr / 10, beta=lr / 4),
        ib.SignGD,
        ib.NormalizedGD,
        lambda lr: ib.Lion(lr, weight_decay=lr / 1e4),
        lambda lr: ib.Adam(lr, 0.5, 0.5 + lr / 10, eps=0),
        lambda lr: ib.Adam(lr, eps=lr**10, eps_root=lr**20, bias_correction=lr > 0.1),
        lambda lr: ib.L2Adam(lr, 0.3, 0.3, eps=0),
    ],
)
@pytest.mark.parametrize("batches", [None, ib.Batches(10)])
def test_lanes_are_bit_identical_to_single_runs(make, batches):
    optimizers = [make(lr) for lr in RATES]
    runs = ib.sweep(DATA, optimizers, 4000, batches=batches)
    assert_same_as_train(runs, optimizers, 4000, batches=batches)


@pytest.mark.parametrize("data", [DATA, ib.datasets.three_classes()])
def test_mixed_list_keeps_its_order(data):
    optimizers = [own_gd, ib.GD(lambda t: 1 / t)]
    optimizers += [make(lr) for lr in RATES[:10] for make in (ib.Adam, ib.L2Adam, ib.GD)]
    options = {"w0": np.ones(data.weight_shape), "record": [0, 7]}
    assert_same_as_train(ib.sweep(data, optimizers, 50, **options), optimizers, 50, data, **options)


@pytest.mark.parametrize(("n", "d"), [(95, 1), (300, 8), (10, 9)])
def test_data_of_any_shape_matches_too(n, d):
    data, optimizers = ib.datasets.random_separable(n, d), [ib.Adam(lr) for lr in RATES]
    assert_same_as_train(ib.sweep(data, optimizers, 100), optimizers, 100, data)


def test_many_seeds():
    optimizers, batches = [ib.GD(1), ib.Adam(0.1)], ib.Batches(3, "shuffle")
    runs = ib.sweep(DATA, optimizers, 100, batches=batches, seed=range(4, 7))
    for k, seed in enumerate(range(4, 7)):
        assert_same_as_train(runs[k::3], optimizers, 100, batches=batches, seed=seed)


def test_diverging_lane_does_not_affect_other_lanes():
    data = ib.Dataset.from_signed([[1.0], [1.0], [-1.0]])
    steady = [ib.GD(lr) for lr in RATES / 10]
    with pytest.warns(RuntimeWarning, match="run 0: GD diverged at step 3"):
        lost, *runs = ib.sweep(data, [ib.GD(30), *steady], 100, "exponential")
    assert lost.diverged_at == 3 and lost.t.tolist() == [1, 2]
    assert_same_as_train(runs, steady, 100, data, loss="exponential")


def test_run_from_a_lane_extends_like_one_trained_alone():
    data, optimizers = ib.datasets.six_points(), [ib.Adam(lr, eps=1e-2) for lr in RATES]
    swept, alone = ib.sweep(data, optimizers, 1000)[3], ib.train(data, optimizers[3], 1000)
    assert np.array_equal(ib.extend(swept).w, ib.extend(alone).w)


@pytest.mark.slow
def test_process_pool():
    optimizers = [ib.GD(1), ib.Adam(0.1)]
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert_same_as_train(ib.sweep(DATA, optimizers, 100, executor=pool), optimizers, 100)


def test_dask_cluster_on_loopback():
    distributed = pytest.importorskip("distributed")
    optimizers = [ib.GD(lambda t: 1 / t), *map(ib.Adam, RATES)]
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **settings) as cluster,
        distributed.Client(cluster) as client,
    ):
        runs = ib.sweep(
            DATA, optimizers, 100, batches=ib.Batches(4), executor=client.get_executor()
        )
    assert_same_as_train(runs[1:], optimizers[1:], 100, batches=ib.Batches(4))
    assert np.array_equal(runs[0].w, ib.train(DATA, optimizers[0], 100, batches=ib.Batches(4)).w)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"optimizers": []}, "optimizers is empty"),
        ({"optimizers": [ib.GD(1), "adam"]}, "unknown optimizer 'adam'"),
        ({"optimizers": {"gd": ib.GD(1)}}, "not a dict"),
        ({"optimizers": ib.GD(1), "seed": [0, 0.5]}, "seed must be a whole number"),
        ({"optimizers": ib.GD(1), "executor": 4}, "concurrent.futures.Executor"),
    ],
)
def test_invalid_input_raises_with_its_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        ib.sweep(DATA, steps=5, **arguments)


def test_container_with_one_core_gets_one_thread(monkeypatch):
    threads = set()
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    monkeypatch.setattr("os.sched_getaffinity", lambda process: {0}, raising=False)
    ib.sweep(DATA, [lambda w, grad, t, state: threads.add(get_ident()) or w] * 8, 300)
    assert len(threads) == 1
