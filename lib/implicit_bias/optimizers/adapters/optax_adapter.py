"""`from_optax`: optax's gradient transformations."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Protocol, TypedDict, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...validation import Array
from .base import ONE_GRADIENT_ONLY, ExternalOptimizer, SplitLayers, Stepper, concatenate_layers

if TYPE_CHECKING:
    import jax

type PyTree = object
type EvalParams = Callable[[PyTree, PyTree], PyTree]
type Update = Callable[[PyTree, PyTree, PyTree], tuple[PyTree, PyTree]]

# Transformations that would train without an error and give a wrong result, by their state's type.
_UNSUPPORTED = {
    "LookaheadState": "needs a pair of fast and slow weights as its params",
    "DifferentiallyPrivateAggregateState": "needs a gradient for each example",
}
_REQUIRED_EVAL_PARAMS = {
    "ScheduleFreeState": "optax.contrib.schedule_free_eval_params",
    "SAMState": "lambda state, params: state.cache if state.steps_since_sync else params",
}


class Transformation(Protocol):
    @property
    def init(self) -> Callable[[PyTree], PyTree]: ...

    @property
    def update(self) -> Update: ...


class _State(TypedDict):
    leaves: list[NDArray[np.generic]] | None
    is_transposed: bool  # false in a run from format version 1, which keeps its layout


def from_optax(
    optimizer: Transformation,
    eval_params: EvalParams | None = None,
    name: str = "optax optimizer",
) -> ExternalOptimizer:
    """Use an optax optimizer, as in `from_optax(optax.adafactor(1e-3))`.

    It runs in float64 whatever JAX's settings are, and each run calls its `init`. Its params are
    one matrix for a linear model, and otherwise a list of them. Each has optax's layout,
    (inputs, outputs), which is the transpose of the library's.

    `eval_params(state, params)` returns the weights to record, where those differ from the weights
    at which gradients are taken. Schedule-free optimizers and SAM require it. `name` is for tables
    and legends.
    """
    if not all(callable(getattr(optimizer, method, None)) for method in ("init", "update")):
        raise ValueError(
            "from_optax takes a transformation with init and update, such as optax.adam(1e-3), "
            f"not {optimizer!r:.80}"
        )
    if eval_params is not None and not callable(eval_params):
        raise ValueError(f"eval_params must be a function of (state, params), not {eval_params!r}")
    return _OptaxOptimizer(optimizer, eval_params, name)


@dataclass(frozen=True)
class _OptaxOptimizer(ExternalOptimizer):
    transformation: Transformation
    eval_params: EvalParams | None
    name: str

    @cached_property
    def _updates_by_source(self) -> dict[str, Update]:
        return {}

    def compile_update(self, *arguments: PyTree) -> Update:
        """Trace `update` again, and reuse compiled code only if the traced program is the same."""
        import jax

        # JAX caches a trace by the function's identity, and would miss a change to a global.
        update = jax.jit(partial(self.transformation.update))
        return self._updates_by_source.setdefault(update.lower(*arguments).as_text(), update)

    def make_stepper(self, w: Array, split_layers: SplitLayers, state: object) -> Stepper:
        fresh: _State = {"leaves": None, "is_transposed": True}
        return _OptaxStepper(self, w, split_layers, cast(_State, state) or fresh)


class _OptaxStepper(Stepper):
    def __init__(
        self, optimizer: _OptaxOptimizer, w: Array, split_layers: SplitLayers, saved: _State
    ) -> None:
        import jax

        self.optimizer = optimizer
        self.update: Update | None = None
        self.split_layers = split_layers
        self.is_transposed = saved["is_transposed"]
        params = self._to_tree(w)
        self.shapes = [leaf.shape for leaf in jax.tree.leaves(params)]
        with jax.enable_x64(True):
            self.state = optimizer.transformation.init(jax.tree.map(jax.numpy.asarray, params))
            self._check_state_types(_list_node_types(self.state))
            if saved["leaves"] is not None:
                templates, structure = jax.tree.flatten(self.state)
                if len(templates) != len(saved["leaves"]):
                    raise ValueError(f"the run's state is not that of this {optimizer.name}")
                leaves = map(_restore_leaf, saved["leaves"], templates)
                self.state = jax.tree.unflatten(structure, leaves)

    def step(self, w: Array, grad: Array, t: int) -> Array:
        import jax

        arguments = self._to_tree(grad), self.state, self._to_tree(w)
        try:
            with jax.enable_x64(True):
                if self.update is None:
                    self.update = self.optimizer.compile_update(*arguments)
                updates, self.state = self.update(*arguments)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"{self.optimizer.name} failed in update(grads, state, params): {error}. If it "
                f"needs the loss or a closure, it cannot be used: {ONE_GRADIENT_ONLY}"
            ) from error
        return w + self._from_tree("update", updates, w.shape)

    def get_evaluation_weights(self, w: Array) -> Array:
        import jax

        if self.optimizer.eval_params is None:
            return w
        with jax.enable_x64(True):
            params = jax.tree.map(jax.numpy.asarray, self._to_tree(w))
            params = self.optimizer.eval_params(self.state, params)
        return self._from_tree("eval_params", params, w.shape)

    def get_state(self) -> _State:
        import jax

        leaves = [
            np.array(jax.random.key_data(leaf) if _is_random_key(leaf) else leaf)
            for leaf in jax.tree.leaves(self.state)
        ]
        return {"leaves": leaves, "is_transposed": self.is_transposed}

    def _to_tree(self, w: Array) -> PyTree:
        layers = self.split_layers(w)
        if self.is_transposed:
            layers = [np.atleast_2d(layer).T for layer in layers]
        return layers[0] if len(layers) == 1 else layers

    def _from_tree(self, source: str, tree: PyTree, shape: tuple[int, ...]) -> Array:
        import jax

        layers: list[ArrayLike] = jax.tree.leaves(tree)
        shapes = [np.shape(layer) for layer in layers]
        if shapes != self.shapes:
            raise ValueError(
                f"{source} of {self.optimizer.name} must return arrays of the params' shapes, "
                f"{self.shapes}, not {shapes}"
            )
        if self.is_transposed:
            layers = [np.asarray(layer).T for layer in layers]
        return concatenate_layers(layers, shape)

    def _check_state_types(self, types: set[str]) -> None:
        name = self.optimizer.name
        for state_type, requirement in _UNSUPPORTED.items():
            if state_type in types:
                raise ValueError(f"{name} {requirement}, and {ONE_GRADIENT_ONLY}")
        required = [code for key, code in _REQUIRED_EVAL_PARAMS.items() if key in types]
        if required and self.optimizer.eval_params is None:
            raise ValueError(
                f"{name} takes gradients at other weights than those to evaluate. Pass "
                f"from_optax(..., eval_params={required[0]}). Inside a chain, `state` is a tuple: "
                "pick that transformation's part first"
            )
        if "MuonState" in types and all(len(shape) == 1 for shape in self.shapes):
            raise ValueError(
                "this run was saved by a release that gave optax's Muon a vector, on which it runs "
                "Adam, so Muon does not continue it: train it again"
            )


def _list_node_types(tree: PyTree) -> set[str]:
    import jax

    types = set()

    def record_type(node: PyTree) -> bool:
        types.add(type(node).__name__)
        return False

    jax.tree.leaves(tree, is_leaf=record_type)
    return types


def _is_random_key(leaf: object) -> bool:
    import jax

    return bool(jax.numpy.issubdtype(getattr(leaf, "dtype", float), jax.dtypes.prng_key))


def _restore_leaf(saved: NDArray[np.generic], template: jax.Array) -> jax.Array:
    import jax

    if _is_random_key(template):
        return jax.random.wrap_key_data(jax.numpy.asarray(saved))
    # A NumPy file holds bfloat16 as raw bytes.
    return jax.numpy.asarray(saved.view(template.dtype) if saved.dtype.kind == "V" else saved)
