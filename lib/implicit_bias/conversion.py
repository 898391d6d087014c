"""Conversion of lists, tensors, sparse matrices and data frames to NumPy arrays.

Every argument that takes an array goes through `to_numpy`. Other libraries' types are recognized
by their attributes, so none of those libraries is imported for a plain array.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from math import prod
from typing import TYPE_CHECKING, Protocol, TypeGuard, runtime_checkable

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import narwhals as nw
    import torch

#: The most entries that a sparse input may have once it is dense: 4 GB in float64.
MAX_DENSE_ENTRIES = 5 * 10**8


@runtime_checkable
class _SparseMatrix(Protocol):
    shape: tuple[int, ...]

    def todense(self) -> object: ...


def to_numpy(name: str, value: object) -> NDArray[np.generic]:
    """Return `value` as an array, which may share its memory. `name` is for error messages.

    Numbers get a numeric dtype. Other entries keep their Python types, and a masked or null entry
    becomes `None`. A table's column of vectors becomes one column for each coordinate.

    >>> to_numpy("X", [[1, "a"]]).tolist()
    [[1, 'a']]
    """
    if isinstance(value, np.ma.MaskedArray) and np.ma.getmaskarray(value).any():
        return np.where(value.mask, np.array(None), value.data)
    if isinstance(value, np.ndarray | np.generic | int | float):
        array = np.asarray(value)
    elif is_tensor(value):
        array = _convert_tensor(name, value)
    elif isinstance(value, Sequence) and not isinstance(value, str | bytes):
        array = _convert_sequence(name, value)
    elif isinstance(value, _SparseMatrix):
        _check_dense_size(name, value.shape)
        array = np.asarray(value.todense())
    elif (frame := to_narwhals(value)) is not None:
        array = _convert_frame(frame)
        if not hasattr(value, "columns"):  # a series
            array = array[:, 0]
    else:
        array = np.asarray(value)
    if array.dtype.kind in "mM":
        raise ValueError(f"{name} holds dates or durations: convert them to numbers first")
    if array.dtype.kind == "V" and np.can_cast(array.dtype, np.float64):  # JAX's bfloat16
        return array.astype(np.float64)
    if array.dtype.kind == "O" and array.size and array.ndim in (1, 2):
        return _expand_vector_columns(name, array)
    return array


def is_tensor(value: object) -> TypeGuard[torch.Tensor]:
    """Return whether `value` is a PyTorch tensor."""
    module = sys.modules.get("torch")
    return isinstance(value, getattr(module, "Tensor", ()))


def to_narwhals(value: object) -> nw.DataFrame[nw.typing.IntoDataFrame] | None:
    """Return a polars or Arrow table or column as a narwhals frame, and anything else as `None`.

    pandas objects are left to NumPy, which reads them without loss and allows duplicate names.
    """
    is_arrow = hasattr(value, "__arrow_c_stream__")
    if not is_arrow or hasattr(value, "iloc"):
        return None
    import narwhals as nw

    wrapped = nw.from_native(value, pass_through=True, allow_series=True)
    if isinstance(wrapped, nw.Series):
        return wrapped.to_frame()
    return wrapped if isinstance(wrapped, nw.DataFrame) else None


def _convert_frame(frame: nw.DataFrame[nw.typing.IntoDataFrame]) -> NDArray[np.generic]:
    columns = [
        column.to_numpy()
        if column.dtype.is_numeric() and not column.null_count()
        else np.fromiter(column.to_list(), object)
        for column in frame.iter_columns()
    ]
    return np.column_stack(columns) if columns else np.empty((len(frame), 0))


def _convert_tensor(name: str, tensor: torch.Tensor) -> NDArray[np.generic]:
    import torch

    tensor = tensor.detach().cpu()
    if tensor.layout != torch.strided:
        _check_dense_size(name, tuple(tensor.shape))
        tensor = tensor.to_dense()
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    if tensor.is_floating_point():  # NumPy has no bfloat16 or float8
        tensor = tensor.double()
    return np.asarray(tensor.numpy(force=True))


def _convert_sequence(name: str, items: Sequence[object]) -> NDArray[np.generic]:
    if not set(map(type, items)) <= {bool, int, float, str}:
        items = [to_numpy(name, item) if _is_array_like(item) else item for item in items]
        shapes = [np.shape(item) if isinstance(item, np.ndarray) else () for item in items]
        for index, shape in enumerate(shapes):
            if shape != shapes[0]:
                raise ValueError(
                    f"{name} is ragged: row 0 has shape {shapes[0]} "
                    f"but row {index} has shape {shape}"
                )
        if shapes[0] == ():
            items = [item[()] if isinstance(item, np.ndarray) else item for item in items]
    array = np.asarray(items)
    # NumPy would turn [1, "a"] into two strings.
    return np.array(items, dtype=object) if array.dtype.kind in "US" else array


def _expand_vector_columns(name: str, array: NDArray[np.generic]) -> NDArray[np.generic]:
    table = array.reshape(len(array), -1)
    if not any(map(_is_array_like, table[0])):
        return array
    columns = [_convert_sequence(name, column.tolist()) for column in table.T]
    if array.ndim == 1:
        return columns[0]
    if any(column.dtype.kind not in "biuf" for column in columns):
        columns = [column.astype(object) for column in columns]
    return np.column_stack(columns)


def _is_array_like(value: object) -> bool:
    if isinstance(value, str | bytes | np.generic):
        return False
    return isinstance(value, Sequence) or hasattr(value, "shape")


def _check_dense_size(name: str, shape: tuple[int, ...]) -> None:
    if prod(shape) > MAX_DENSE_ENTRIES:
        raise ValueError(
            f"{name} is sparse with shape {shape}, and would be stored densely: that takes "
            f"{prod(shape) * 8e-9:.0f} GB, above the limit of {MAX_DENSE_ENTRIES:.0e} entries. "
            "Keep fewer rows or columns, or project the columns with scikit-learn's TruncatedSVD"
        )
