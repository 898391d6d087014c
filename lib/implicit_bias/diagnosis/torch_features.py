"""Run a PyTorch model over a loader and collect its head's inputs, leaving no trace."""

from __future__ import annotations

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, DistributedSampler, RandomSampler, WeightedRandomSampler

_LABEL_KEYS = ("labels", "label")
_IGNORED_LABEL = -100  # as in torch.nn.functional.cross_entropy
_MIN_AGREEMENT = 0.9  # a later softmax in 16 bits can tie a few predictions
_LOGIT_TOLERANCE = 0.05  # relative to the largest logit, with room for rounding in 16 bits


def find_head(model: nn.Module, head: nn.Linear | str | None) -> nn.Linear:
    """Return the submodule that `head` is or names, or by default the last `nn.Linear`."""
    if not isinstance(model, nn.Module):
        raise ValueError(f"model must be a torch.nn.Module, not a {type(model).__name__}")
    linear = {name: each for name, each in model.named_modules() if isinstance(each, nn.Linear)}
    if not linear:
        raise ValueError("the model has no nn.Linear, so it has no head whose margin to measure")
    if head is None:
        return [*linear.values()][-1]
    for name, module in linear.items():
        if head is module or head == name:
            return module
    raise ValueError(
        f"head must be one of the model's nn.Linear modules or its name, such as "
        f"{[*linear][-1]!r}, not {head!r:.60}"
    )


def check_loader(name: str, loader: Iterable[object]) -> Iterable[object]:
    """Return a loader that gives each example once, and does not disturb the reader's loop."""
    if isinstance(loader, Iterator) or not isinstance(loader, Iterable):
        raise ValueError(
            f"{name} must be a DataLoader or a list of batches, which can be read more than once, "
            f"not a {type(loader).__name__}"
        )
    # A loader with persistent workers has one iterator, and a second pass would reset its epoch.
    if not isinstance(loader, DataLoader) or not (
        type(loader) is DataLoader or loader.persistent_workers
    ):
        return loader
    sampler: Iterable[int] | None = loader.sampler
    batch_sampler = loader.batch_sampler if loader.batch_size is None else None
    if isinstance(loader.dataset, torch.utils.data.IterableDataset) or batch_sampler is not None:
        sampler = None
    elif isinstance(sampler, WeightedRandomSampler):
        sampler = sampler.weights.nonzero()[:, 0].tolist()
    elif isinstance(sampler, RandomSampler):
        sampler = range(len(sampler.data_source))
    elif isinstance(sampler, DistributedSampler):
        sampler = None
    ordered: Iterable[object] = DataLoader(
        loader.dataset,
        batch_size=loader.batch_size if batch_sampler is None else 1,
        sampler=sampler,
        batch_sampler=batch_sampler,
        num_workers=loader.num_workers,
        collate_fn=loader.collate_fn,
        worker_init_fn=loader.worker_init_fn,
        multiprocessing_context=loader.multiprocessing_context,
    )
    return ordered


def extract_features(
    model: nn.Module, head: nn.Linear, loader: Iterable[object]
) -> tuple[Tensor, Tensor]:
    """Return the head's input for each example, on the head's device, and the labels.

    Call it inside `use_eval_mode(model)`.
    """
    calls: list[tuple[Tensor, Tensor]] = []
    features = []
    labels = []
    agreements = []
    hook = head.register_forward_hook(lambda _, inputs, output: calls.append((inputs[0], output)))
    with hook, _fix_random_state(loader):
        for batch in loader:
            calls.clear()
            output, targets = _call_model(model, batch)
            if len(calls) != 1:
                raise ValueError(
                    f"the head, {head}, was called {len(calls)} times in one forward pass: "
                    "pass the layer that gives the logits as head="
                )
            inputs, logits = calls[0]
            if inputs.ndim != 2 or len(inputs) != len(targets):
                raise ValueError(
                    f"the head's input has shape {tuple(inputs.shape)} for {len(targets)} labels, "
                    "and must have one row for each example. For a model of tokens, collect the "
                    "features yourself, and use Run.from_iterates"
                )
            _check_logits(head, inputs, logits)
            agreements.append(_compare_predictions(output, logits))
            features.append(inputs.clone())
            labels.append(targets)
    if not features:
        raise ValueError("the loader gave no batches")
    if torch.cat(agreements).double().mean() < _MIN_AGREEMENT:
        raise ValueError(
            f"the model's predictions are not those of its head, {head}: "
            "pass the layer that gives the logits as head="
        )
    y = torch.cat(labels)
    y = y if y.is_floating_point() else y.long()  # in uint8, -100 would equal 156
    y = y[:, 0] if y.shape[1:] == (1,) else y
    is_kept = y != _IGNORED_LABEL if y.ndim == 1 else torch.ones(len(y), dtype=torch.bool)
    return torch.cat(features)[is_kept], y[is_kept]


def list_weight_matrices(model: nn.Module) -> list[Tensor]:
    """Return the matrices, kernels and embeddings, as computed if they are parametrized."""
    weights = list[Tensor]()
    replaced = set[Tensor]()
    for module in model.modules():
        weight = getattr(module, "weight", None)
        if isinstance(weight, Tensor) and not isinstance(weight, nn.Parameter):
            weights.append(weight)
            prefixes = "weight_", "parametrizations.weight."
            replaced |= {p for name, p in module.named_parameters() if name.startswith(prefixes)}
    weights += [each for each in model.parameters() if each not in replaced]
    return [each for each in weights if each.ndim > 1]


def _check_logits(head: nn.Linear, inputs: Tensor, logits: Tensor) -> None:
    if not logits.isfinite().all():
        raise ValueError("the head's logits are NaN or infinite, as when training has diverged")
    expected = nn.functional.linear(inputs.to(head.weight.dtype), head.weight, head.bias)
    if (logits - expected).abs().max() > _LOGIT_TOLERANCE * expected.abs().max():
        raise ValueError(
            f"the output of the head, {head}, is not input @ weight.T + bias, so its margins are "
            "not those of a linear classifier"
        )


def _call_model(model: nn.Module, batch: object) -> tuple[object, Tensor]:
    parameter = next(each for each in model.parameters() if each.is_floating_point())

    def move(value: object) -> object:
        if isinstance(value, Mapping):
            return {key: move(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(move, value))
        if not isinstance(value, Tensor):
            return value
        return value.to(parameter.device, parameter.dtype if value.is_floating_point() else None)

    if isinstance(batch, Mapping) and (key := next(filter(batch.__contains__, _LABEL_KEYS), None)):
        output = model(**{name: move(value) for name, value in batch.items() if name != key})
        targets = batch[key]
    elif isinstance(batch, Sequence) and len(batch) >= 2:
        *inputs, targets = batch
        if len(inputs) == 1 and isinstance(keywords := move(inputs[0]), dict):
            output = model(**keywords)
        else:
            output = model(*map(move, inputs))
    else:
        raise ValueError(
            'each batch must be (inputs, labels), or a dict with the key "labels", '
            f"not {batch!r:.60}"
        )
    try:
        return output, torch.as_tensor(targets).cpu()
    except (TypeError, ValueError, RuntimeError):
        raise ValueError(
            f"the labels must be class indices or probabilities, not {targets!r:.60}"
        ) from None


def _compare_predictions(output: object, logits: Tensor) -> Tensor:
    """Return, for each example, whether the model's output predicts as the head's `logits` do."""
    output = output.get("logits") if isinstance(output, Mapping) else output
    output = output[0] if isinstance(output, tuple | list) else output
    if isinstance(output, Tensor) and output.numel() != logits.numel():
        return torch.zeros(len(logits), dtype=torch.bool)
    if not isinstance(output, Tensor):  # there is nothing to compare with
        return torch.ones(len(logits), dtype=torch.bool)
    predictions = output.reshape(logits.shape).argmax(dim=1, keepdim=True).to(logits.device)
    return (logits.gather(1, predictions)[:, 0] == logits.amax(dim=1)).cpu()


@contextmanager
def use_eval_mode(model: nn.Module) -> Iterator[None]:
    """Turn off training mode, gradients and compilation, and restore them afterwards."""
    modes = [(module, module.training) for module in model.modules()]
    for module, _ in modes:
        module.training = False  # an override of `eval` may change weights, as LoRA's merge does
    try:
        # A compiled graph would skip a hook that was added after it was compiled.
        with torch.compiler.set_stance("force_eager"), torch.no_grad():
            yield
    finally:
        torch.clear_autocast_cache()  # its copies of the weights have no gradient
        for module, is_training in modes:
            module.training = is_training


@contextmanager
def _fix_random_state(loader: Iterable[object]) -> Iterator[None]:
    """Give each pass the same shuffle and augmentations, and restore every generator after it."""
    sampler = getattr(getattr(loader, "batch_sampler", None), "sampler", None)
    owners = loader, sampler, getattr(loader, "sampler", None)
    generators = [each for owner in owners if (each := getattr(owner, "generator", None))]
    generators.append(torch.default_generator)
    if torch.cuda.is_initialized():
        generators += torch.cuda.default_generators
    states = [generator.get_state() for generator in generators]
    python_state = random.getstate()
    numpy_state = np.random.get_state()  # noqa: NPY002 - augmentations use the global generator
    try:
        for generator in generators:
            generator.manual_seed(0)
        random.seed(0)
        np.random.seed(0)  # noqa: NPY002
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
