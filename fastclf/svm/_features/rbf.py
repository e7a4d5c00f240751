"""One radial feature for each centre."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from ..._base import constraints
from ..._base.blocks import open_source
from ..._base.inputs import check_table, require_finite
from ..._base.queries import transforms_in_blocks
from ..._base.source import sample_positions
from ..._base.sparse_interface import in_sparse_interface
from ..._base.state import fitting, require_fitted, require_shapes
from ..._base.threads import pool_for
from ..._core.jit import Array
from .._gram._kernels.blocks import KernelParams
from .._gram.centres import Centres
from .._gram.params import GAMMA, kernel_params_on
from .._gram.reuse import reuse


class RBFFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Map a row to its Gaussian or exponential kernel value with each of some centres.

    Parameters
    ----------
    n_centers : int or None, default=None
        How many training rows to draw as centres. None, or more than there are, means all.
    centers : array, frame or sparse matrix of shape (n_centers, n_features), default=None
        The centres themselves, in place of `n_centers`.
    kernel : {"rbf", "exponential"}, default="rbf"
        The feature of a centre c: exp(-γ‖x - c‖²) or exp(-γ‖x - c‖).
    gamma : {"scale", "auto"} or float, default="scale"
        As in :class:`SVC`.
    random_state : int, RandomState or None, default=None
        The seed of the draw.
    n_jobs : int or None, default=None
        The number of threads. None means all cores. It never changes the result.

    Attributes
    ----------
    centers_ : ndarray or CSR matrix of shape (n_centers, n_features)
    gamma_ : float
    n_features_in_ : int
    feature_names_in_ : ndarray of str, if X had column names

    See Also
    --------
    QuadraticFeatures : The products of each two columns.
    LSSVC : With `n_centers`, a classifier on such features that never holds them all.

    References
    ----------
    - Broomhead and Lowe, "Multivariable functional interpolation and adaptive networks", 1988.

    Examples
    --------
    >>> from fastclf import RBFFeatures
    >>> RBFFeatures(centers=[[0], [1]], gamma=1).fit_transform([[0.0]]).round(3).tolist()
    [[1.0, 0.368]]
    """

    _constraints: ClassVar[dict[str, constraints.Constraint]] = {
        "n_centers": constraints.integer(1) | constraints.NONE,
        "centers": constraints.Constraint(lambda value: hasattr(value, "__len__"), "a table")
        | constraints.NONE,
        "kernel": constraints.one_of("rbf", "exponential"),
        "gamma": GAMMA,
    }

    def __init__(
        self,
        n_centers: int | None = None,
        *,
        centers: Any = None,
        kernel: str = "rbf",
        gamma: str | float = "scale",
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_centers = n_centers
        self.centers = centers
        self.kernel = kernel
        self.gamma = gamma
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the centres and `gamma_`.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)
            The rows to draw centres from, and whose variance gives `gamma="scale"`.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted transformer.
        """
        source = open_source(self, X, reset=True)
        if self.centers is None:
            rows = sample_positions(source.shape[0], self.n_centers, self.random_state)
            self.centers_ = in_sparse_interface(source[rows])
        elif self.n_centers is None:
            self.centers_ = in_sparse_interface(self._given_centres())
        else:
            raise ValueError("Pass either n_centers or centers, not both.")
        self._kind, self.gamma_, _, _ = kernel_params_on(self, source)
        return self

    @transforms_in_blocks
    def transform(self, X: Any) -> Array:
        """Return each row's kernel value with each centre.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)
            The rows to map.

        Returns
        -------
        ndarray of shape (n_samples, n_centers)
            The features, in the precision of `X`.
        """
        require_fitted(self, "centers_")
        X, centres = check_table(self, X, reset=False), self.centers_
        require_shapes(self, centers_=(centres.shape[0], X.shape[1]))
        params = KernelParams(self._kind, float(self.gamma_), 0.0, 0)
        pool = pool_for(self.n_jobs, X.shape[0] * (centres.size / 8 + 4 * centres.shape[0]))
        return reuse(self, Centres, pool, centres, params, X.dtype).gram_with(pool, X, X.dtype)

    @property
    def _n_features_out(self) -> int:
        return int(self.centers_.shape[0])

    def _given_centres(self) -> Any:
        """Check the parameter `centers`, and return a copy."""
        shape = self.centers.shape if sparse.issparse(self.centers) else np.shape(self.centers)
        if shape[1:] != (self.n_features_in_,):
            raise ValueError(f"centers has the shape {shape}, and X {self.n_features_in_} columns.")
        # Columns are matched by name only where both tables have names.
        is_named = hasattr(self.centers, "columns") and hasattr(self, "feature_names_in_")
        owner = self if is_named else RBFFeatures()
        centres = check_table(owner, self.centers, reset=not is_named, finite=False)
        require_finite(centres, self.n_jobs, "centers")
        return centres.copy()
