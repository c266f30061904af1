"""Solve x = b + M x for a sparse, non-negative M whose powers tend to zero."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from itertools import takewhile
from typing import Any

import numpy as np

from rl_agents.planning.compiled_mdp import ROUNDING
from rl_envs.compiled import Array

DENSE_SIZE = 600
FACTOR_SIZE = 2000
KRYLOV_STEPS = 100
KRYLOV_PROGRESS = 0.01


def fixed_point(rows: Array, columns: Array, weights: Array, b: Array, transposed: bool = False) -> Array:
    """The solution for each column of `b`, or NaN where rounding makes the system singular.

    M is the sum of `weights` at (`rows`, `columns`). With `transposed`, solve x = b + x M, where M may have any sign.
    """
    n = len(b)
    try:
        if n <= DENSE_SIZE:
            matrix = np.eye(n) - np.bincount(rows * n + columns, weights, n * n).reshape(n, n)
            return np.linalg.solve(matrix.T if transposed else matrix, b)
        return _interruptibly(lambda: _solve_sparse(rows, columns, weights, b, transposed))
    except np.linalg.LinAlgError:
        return np.full_like(b, np.nan)


def _solve_sparse(rows: Array, columns: Array, weights: Array, b: Array, transposed: bool) -> Array:
    """Chains that mix fast suit Krylov methods and fill in their LU factors. For grids it is the other way round."""
    from scipy import sparse
    from scipy.sparse import linalg

    n = len(b)
    plain = sparse.eye_array(n, format="csr") - sparse.csr_array((weights, (rows, columns)), shape=(n, n))
    matrix, side = (plain.T, "T") if transposed else (plain, "N")
    if n > FACTOR_SIZE:
        # A transposed system has a row that sums all the unknowns, with a rounding error to match.
        slack = 32 * ROUNDING * (n if transposed else 1)
        columns_found = list(takewhile(lambda x: x is not None, (_krylov(matrix, target, slack) for target in b.T)))
        if len(columns_found) == b.shape[1]:
            return np.array(columns_found).T
    try:
        # Where M ≥ 0, diagonal dominance makes pivoting needless, and the ordering then keeps the factors sparse.
        factors = linalg.splu(plain.tocsc(), "COLAMD", diag_pivot_thresh=0.1 if transposed else 0.0)
    except RuntimeError as error:
        raise np.linalg.LinAlgError from error
    x = factors.solve(b, side)
    return x + factors.solve(b - matrix @ x, side)


def _krylov(matrix: Any, target: Array, slack: float) -> Array | None:
    """The solution, to a residual of `slack` times its size. None as soon as a round of steps makes little progress."""
    from scipy.sparse.linalg import bicgstab

    x, before = np.zeros(len(target)), np.inf
    while True:
        left = target - matrix @ x
        size = abs(left).max()
        if size <= slack * abs(x).max() < np.inf:
            return x
        if not size < KRYLOV_PROGRESS * before:
            return None
        with np.errstate(all="ignore"):
            x, before = x + size * bicgstab(matrix, left / size, rtol=1e-8, maxiter=KRYLOV_STEPS)[0], size


def _interruptibly(job: Callable[[], Array]) -> Array:
    """Wait for `job` on another thread, because a factorisation does not stop for Ctrl-C."""
    result: Future[Array] = Future()

    def work() -> None:
        try:
            result.set_result(job())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return result.result()
