"""The support vector classifier whose parameter is a share of the rows."""

import math
import warnings
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..._base import constraints
from ..._base.sharing import Sharing
from ..._core.jit import Array
from .classifier import PairwiseClassifier
from .dual_coef import PairSolutions
from .machine import NU
from .search import sharing_of
from .training import RowCosts, TrainingMatrix, mean_weight

_ROUNDING = 1e-9  # of the largest ν, by which a caller's own sum of the weights may exceed it
_DIGITS = 4


class NuSVC(PairwiseClassifier):
    """Support vector classifier with a given share of support vectors, solved exactly.

    It takes the parameters of :class:`sklearn.svm.NuSVC` and solves the same problem. Each pair
    has the model of `SVC` for some `C` of its own.

    Parameters
    ----------
    nu : float, default=0.5
        Of each pair's weight, at most this share is inside the margin or beyond it, and at least
        this share is support vectors. It can't exceed twice the share of the pair's lighter class.
        If it is too small to leave a pair any margin, that pair gets a larger one, with a warning.
    kernel : {"rbf", "linear", "poly", "sigmoid", "exponential", "precomputed"} or callable
        The kernel function, as in `SVC`.
    degree : int, default=3
        The degree of the "poly" kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        The kernel's γ, as in `SVC`.
    coef0 : float, default=0.0
        The constant of the "poly" and "sigmoid" kernels.
    shrinking : bool, default=True
        Whether to set aside variables that have settled. It changes the time, not the optimum.
    probability : bool, default=False
        Whether to fit `predict_proba` too, by five-fold cross-validation within each pair.
    tol : float, default=1e-3
        The violation of the optimality conditions at which to stop, as a share of the margin.
    cache_size : float or None, default=None
        Megabytes for cached Gram rows and the solver's scratch, as in `SVC`.
    class_weight : dict or "balanced", default=None
        A factor on the weight of each class's rows. Under "balanced", every `nu` is feasible.
    verbose : int, default=0
        Whether to show a progress bar.
    max_iter : int, default=-1
        The most SMO steps for one pair of classes. -1 stands for ten million, plus 2,000 a row.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether `decision_function` has a column for each class or for each pair.
    break_ties : bool, default=True
        Whether tied votes go to the larger summed decision. If False they go to the first
        class, as in LIBSVM, and `predict` may then differ from the largest score.
    random_state : int, RandomState or None, default=None
        The seed of the folds behind `probability`. The solver itself is deterministic.
    n_jobs : int or None, default=None
        The number of threads. None means all cores. It never changes the result.

    Attributes
    ----------
    classes_, class_weight_ : ndarray of shape (n_classes,)
    support_ : ndarray of shape (n_support,)
        The support vectors' rows, by class.
    support_vectors_ : ndarray or CSR matrix of shape (n_support, n_features)
        Empty for precomputed and callable kernels.
    n_support_ : ndarray of shape (n_classes,)
    dual_coef_ : ndarray or CSR matrix of shape (n_classes - 1, n_support)
        In scikit-learn's layout, and with its signs.
    coef_ : ndarray or CSR matrix of shape (n_pairs, n_features)
        For the linear kernel only.
    intercept_, n_iter_ : ndarray of shape (n_pairs,)
    duality_gap_ : ndarray of shape (n_pairs,)
        The primal objective minus the dual: a bound on how far either is from the optimum.
    fit_status_ : int
        0 if every pair reached `tol`, else 1.
    shape_fit_ : tuple of int
    n_features_in_ : int
    feature_names_in_ : ndarray of str, if X had column names

    See Also
    --------
    SVC : The same models, chosen by the cost of a violation.
    OneClassSVM : The same parameter, for rows without labels.

    References
    ----------
    - Schölkopf, Smola, Williamson and Bartlett, "New support vector algorithms", 2000.
    - Chang and Lin, "LIBSVM: a library for support vector machines", 2011.

    Examples
    --------
    >>> from fastclf import NuSVC
    >>> model = NuSVC().fit([[0, 0], [1, 1], [0, 1], [1, 0]], ["same", "same", "odd", "odd"])
    >>> model.predict([[0.9, 0.1]]).tolist()
    ['odd']
    """

    _cure = "raise nu"
    _constraints: ClassVar[dict[str, constraints.Constraint]] = {
        "nu": NU,
        **PairwiseClassifier._constraints,
    }

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float | None = None,
        class_weight: dict[Any, float] | str | None = None,
        verbose: int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = True,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.nu = nu
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    def _nu(self) -> float:
        return float(self.nu)

    def _sharing(self) -> Sharing | None:
        return sharing_of(self, "nu")

    def _cost(self, codes: Array, weights: Array) -> float:
        """Refuse an infeasible ν. The weights' scale changes nothing, so make their mean 1."""
        C = 1 / mean_weight(weights)
        totals = np.bincount(codes, C * weights)
        lightest, heaviest = np.where(totals > 0, totals, np.inf).argmin(), totals.argmax()
        most = 2 * totals[lightest] / (totals[lightest] + totals[heaviest])
        if self.nu > most * (1 + _ROUNDING):
            light, heavy = self.classes_[[lightest, heaviest]].tolist()
            raise ValueError(
                f"The specified nu is infeasible: class {light!r} has only {50 * most:.3g}% of the "
                f"weight of its pair with class {heavy!r}, and nu={self.nu:g} needs "
                f"{50 * self.nu:.3g}%. The largest nu that works is {_rounded_down(most)}. Lower "
                "nu, or pass class_weight='balanced'."
            )
        return C

    def _keep(
        self,
        read: Callable[[Array], Any],
        data: RowCosts,
        matrix: TrainingMatrix,
        solutions: PairSolutions,
    ) -> None:
        """Set the fitted attributes, and warn of pairs that have another ν than the user's."""
        super()._keep(read, data, matrix, solutions)
        if (raised := solutions.pairs["raised_nu"]).any():
            warnings.warn(
                f"nu={self.nu:g} leaves next to no margin in {np.count_nonzero(raised)} of "
                f"{len(raised)} pairs, whose classes overlap by more than that. They have the "
                f"model of a larger nu instead, of up to {raised.max():.3g}. Raise nu, or try "
                "another kernel.",
                ConvergenceWarning,
                stacklevel=5,
            )


def _rounded_down(nu: float) -> str:
    """Write a few digits of the largest ν, which are feasible too."""
    step = 10.0 ** (math.floor(math.log10(nu)) + 1 - _DIGITS)
    return f"{math.floor(nu * (1 + _ROUNDING / 2) / step) * step:.{_DIGITS}g}"
