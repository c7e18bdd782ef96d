"""GPTQ (Frantar et al., 2022): each column's rounding error is made up for in the later ones."""

from __future__ import annotations

import functools

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
# Columns are rounded in blocks of this many. Earlier blocks' errors are applied in one matmul.
_BLOCK = 128


class Hessian:
    """`X^T X` of a layer's inputs, which says what an error in its weights costs."""

    def __init__(self, columns: int) -> None:
        self._sums, self.rows = np.zeros((columns, columns), np.float32), 0

    def add(self, inputs: Floats) -> None:
        self._sums += inputs.T @ inputs
        self.rows += len(inputs)

    @functools.cached_property
    def importance(self) -> Floats:
        """Each column's entry of the diagonal, scaled to a mean of 1 and then damped."""
        diagonal = self._sums.diagonal()
        mean = diagonal.mean()
        return np.asarray(diagonal / (mean or 1) + self._damping, np.float32)

    @property
    def _damping(self) -> float:
        """The usual 1%; more where few rows say little, as for an expert that is seldom chosen."""
        return 0.01 * max(1, 4 * len(self._sums) / max(self.rows, 1))

    @functools.cached_property
    def order(self) -> NDArray[np.intp]:
        """The columns that matter most go first, while the most others can make up for them."""
        return np.argsort(-self.importance, kind="stable")

    @functools.cached_property
    def feedback(self) -> Floats:
        """R of `H = R D R^T` in that order: upper triangular, with ones on its diagonal.

        The loss is then the sum over j of `D[j] * (error @ R[:, j])^2`. That is GPTQ's update
        without its inverse.
        """
        backwards = self.order[::-1]
        damped = self._sums[np.ix_(backwards, backwards)].astype(np.float64)
        damped /= damped.diagonal().mean() or 1
        np.fill_diagonal(damped, self.importance[backwards])
        factor = np.linalg.cholesky(damped)[::-1, ::-1]
        return np.asarray(factor / factor.diagonal(), np.float32)


def round_with_feedback(
    weights: Floats, scales: Floats, code_values: Floats, hessian: Hessian
) -> NDArray[np.uint8]:
    """The codes of a matrix whose block scales are settled."""
    finite = np.flatnonzero(np.isfinite(code_values))
    grid, firsts = np.unique(code_values[finite], return_index=True)
    grid_codes, midpoints = finite[firsts].astype(np.uint8), (grid[1:] + grid[:-1]) / 2
    block_of = hessian.order // (weights.shape[1] // scales.shape[1])
    scales = np.ascontiguousarray(scales.T)
    divisors = np.where(scales == 0, np.float32(np.inf), scales)

    # A row of these is a column of the matrix. It becomes that column's error once it is rounded.
    errors, feedback = weights.T[hessian.order], hessian.feedback
    codes = np.empty(errors.shape, np.uint8)
    for start in range(0, len(errors), _BLOCK):
        end = min(start + _BLOCK, len(errors))
        inner = np.ascontiguousarray(feedback[start:end, start:end].T)
        targets = errors[start:end] + feedback[:start, start:end].T @ errors[:start]
        for step, column in enumerate(range(start, end)):
            target = targets[step] + inner[step, :step] @ errors[start:column]
            nearest = np.searchsorted(midpoints, target / divisors[block_of[column]])
            errors[column] -= grid[nearest] * scales[block_of[column]]
            codes[hessian.order[column]] = grid_codes[nearest]
    return codes.T
