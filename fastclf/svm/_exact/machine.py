"""What the exact machines share: their kernel, their support vectors and their decisions."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from ..._base import constraints
from ..._base.inputs import as_dense, as_floats, check_table
from ..._base.precision import SCORE_TOLERANCE
from ..._base.scores import require_finite_scores
from ..._base.sharing import Known
from ..._base.sparse_interface import in_sparse_interface
from ..._base.state import require_shapes, require_unchanged
from ..._core.jit import Array
from .._gram._kernels.blocks import KernelParams
from .._gram.params import KERNEL_CONSTRAINTS, KINDS
from .._gram.user_kernels import count_samples, pick_samples
from .decision import decisions_of
from .dual_coef import linear_weights
from .problem import SmoParams
from .training import TrainingMatrix

NU = constraints.number(lambda value: 0 < value <= 1, "a number above 0 and at most 1")

_OPTIONAL = {"coef_", "_support_samples", "_reserve", "n_features_in_", "feature_names_in_"}


class SupportVectorMachine(BaseEstimator):
    """A model whose decisions are Σ coef K(support vector, x) + intercept, in LIBSVM's layout."""

    support_: Array
    n_support_: Array
    intercept_: Array
    support_vectors_: Any
    dual_coef_: Any
    n_iter_: Any  # for each pair, or one number
    _kernel_params: KernelParams | None  # None for a precomputed or callable kernel

    _cure: ClassVar[str]  # for a problem that is too hard
    _needs_origin = False  # whether moving the origin would change more than the intercept
    _constraints: ClassVar[dict[str, constraints.Constraint]] = {
        "kernel": constraints.one_of(*KINDS, "precomputed") | constraints.CALLABLE,
        **KERNEL_CONSTRAINTS,
        "shrinking": constraints.BOOLEAN,
        "tol": constraints.POSITIVE,
        "cache_size": constraints.POSITIVE | constraints.NONE,
        "max_iter": constraints.integer(-1),
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    @property
    def _class_sizes(self) -> Array:
        """The support vectors of each of at least two classes."""
        return self.n_support_

    @property
    def _score_tolerance(self) -> float:
        """How far float32 may move a decision."""
        return float(min(self.tol, SCORE_TOLERANCE))

    def _begin_fit(self, X: Any) -> Any:
        """Forget any earlier kernel, and return the checked training samples."""
        self.__dict__ = {name: value for name, value in vars(self).items() if name not in _OPTIONAL}
        if not callable(self.kernel):
            keeps_bytes = self.kernel != "precomputed"
            X = check_table(self, X, reset=True, keeps_bytes=keeps_bytes, is_compact=True)
        self.shape_fit_ = getattr(X, "shape", (count_samples(X),))
        require_unchanged(self, "kernel", reset=True)
        return X

    def _settings(self) -> SmoParams:
        """Return the solver's limits."""
        return SmoParams(float(self.tol), int(self.max_iter), self.shrinking)

    def _limits(self) -> str:
        return f"max_iter={self.max_iter}"

    def _keep_support(
        self,
        read: Callable[[Array], Any],
        matrix: TrainingMatrix,
        dual_coef: Array,
        weights: dict[int, Array],
    ) -> None:
        """Keep the kernel, and the rows of `support_` with their coefficients.

        `read` returns the training rows of some numbers. Some pairs were solved for `weights`.
        """
        layout, vectors, self._kernel_params = matrix.layout, np.empty((0, 0)), None
        if layout is not None:
            vectors, self._kernel_params = as_floats(read(self.support_)), matrix.exact.params
            self._dtype = "float64" if matrix.float32 is None else "float32"
        elif callable(self.kernel):
            self._support_samples = read(self.support_)
        self.support_vectors_, self.dual_coef_ = in_sparse_interface(vectors), dual_coef
        if sparse.issparse(vectors):
            self.dual_coef_ = in_sparse_interface(sparse.csr_array(dual_coef))
        if layout is not None and self.kernel == "linear":
            coef, shifts = linear_weights(self, weights, layout)
            self.coef_, self.intercept_ = in_sparse_interface(coef), self.intercept_ - shifts

    def _check_convergence(self, pairs: Array) -> None:
        """Keep how far each pair got. Warn of any that stopped short, and refuse an overflow."""
        self.n_iter_, self.duality_gap_ = pairs["n_steps"].copy(), pairs["duality_gap"].copy()
        if not all(np.isfinite(own).all() for own in (self.intercept_, as_dense(self.dual_coef_))):
            raise ValueError(
                "The dual coefficients or intercepts are not finite. "
                f"Scale the columns, or {self._cure}."
            )
        violations = pairs["violation"]
        n_short = np.count_nonzero(violations >= self.tol)
        self.fit_status_ = int(n_short > 0)
        if n_short:
            where = f" on {n_short} of {len(pairs)} pairs" * hasattr(self, "classes_")
            warnings.warn(
                f"Solver terminated early ({self._limits()}){where}, "
                f"after up to {self.n_iter_.max():,} steps. The optimality conditions are "
                f"violated by {violations.max():.3g} (tol={self.tol:g}), and the duality gap is "
                f"{self.duality_gap_.max():.3g}. Scale the columns, {self._cure}, or raise the "
                "limit.",
                ConvergenceWarning,
                stacklevel=5,
            )

    def _require_shapes(self) -> None:
        n_classes = len(self.classes_) if hasattr(self, "classes_") else 1
        n_vectors, n_others = int(self.n_support_.sum()), max(n_classes - 1, 1)
        require_shapes(
            self,
            n_support_=(n_classes,),
            dual_coef_=(n_others, n_vectors),
            intercept_=(n_others * (n_others + 1) // 2,),
            support_vectors_=(n_vectors, self.n_features_in_) if self._kernel_params else (0, 0),
        )

    def _map_decisions(self, X: Any, finish: Callable[[Array], Array]) -> Array:
        """Apply `finish` to the decisions (pairs, rows) of each batch, and join the results."""
        if isinstance(X, Known):
            return np.array(finish(X.value), order="C")
        self._require_shapes()
        X, batches = decisions_of(self, X)
        results = []
        for decisions in batches:
            require_finite_scores(decisions, X, self.n_jobs)
            results.append(finish(decisions))
        return np.concatenate(results) if len(results) > 1 else np.ascontiguousarray(results[0])

    def _reader(self, X: Any) -> Callable[[Array], Any]:
        """Return what picks training samples by their numbers."""
        return lambda rows: pick_samples(X, rows) if callable(self.kernel) else X[rows]
