"""Fixed sparse matrices that are applied many times, with gradients."""

import warnings
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor


class SparseMap:
    """Keeps the transpose too: torch would build it again in every backward pass."""

    def __init__(self, matrix: sparse.sparray, device: torch.device | str) -> None:
        self.matrix, self.transpose = _to_torch(matrix, device), _to_torch(matrix.T, device)

    def __call__(self, values: Tensor) -> Tensor:
        return _Product.apply(values, self)


def _to_torch(matrix: sparse.sparray, device: torch.device | str) -> Tensor:
    rows = sparse.csr_array(matrix, dtype=np.float32)
    starts, columns = (torch.from_numpy(indices.astype(np.int32)) for indices in (rows.indptr, rows.indices))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # "CSR support is in beta state"
        values = torch.from_numpy(rows.data)
        return torch.sparse_csr_tensor(starts, columns, values, rows.shape, check_invariants=False).to(device)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, operator: SparseMap) -> Tensor:
        context.operator = operator
        return operator.matrix @ values.contiguous()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        return context.operator.transpose @ gradient.contiguous(), None
