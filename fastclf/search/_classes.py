"""The two searches."""

from collections.abc import Iterable
from typing import Any

from sklearn import model_selection

from ._search import SharedSearch


class GridSearchCV(SharedSearch, model_selection.GridSearchCV):
    """Cross-validate every combination of some parameters, and share the work among the fits.

    It is scikit-learn's class, and its scores are those of separate fits, to the solver's `tol`.

    Parameters
    ----------
    estimator : estimator
        The model or `Pipeline` to tune. It may be of any library.
    param_grid : dict or list of dicts
        The values to try for each parameter's name, or several such grids.
    scoring : str, callable, list, tuple or dict, default=None
        How to score a fold: a scorer or its name, or several. None means the estimator's `score`.
    n_jobs : int or None, default=None
        The most fits at once. For fastclf's models these are threads, and None means all cores.
        For any other model they are joblib's workers, and None means one.
    refit : bool, str or callable, default=True
        Whether to fit the best candidate to all rows. With several scorers, the name of the one
        that decides. A callable picks the candidate's number from `cv_results_`.
    cv : int, splitter or iterable, default=None
        The splits. None means five folds, which are stratified for a classifier.
    verbose : int, default=0
        Whether to say what is shared, and show a bar with the best score so far.
    pre_dispatch : int or str, default="2*n_jobs"
        The tasks that joblib's workers are sent ahead. Threads don't use it.
    error_score : "raise" or float, default=nan
        The score of a fold that fails. Its candidate ranks last, whatever this is.
    return_train_score : bool, default=False
        Whether to score the training rows too, which takes longer.

    Attributes
    ----------
    cv_results_ : dict of ndarrays
        A column for each parameter, score and time. Shared work counts in the first fit to need it.
    best_estimator_ : estimator
        The best candidate, fitted to all rows, if `refit` is set.
    best_score_ : float
        Its mean score on the test folds.
    best_params_ : dict
        Its parameters.
    best_index_ : int
        Its row in `cv_results_`.
    scorer_ : callable or dict
        The scorer, or the scorers by name.
    n_splits_ : int
        The number of splits.
    refit_time_ : float
        The seconds that the last fit took.
    multimetric_ : bool
        Whether there are several scores.
    classes_ : ndarray of shape (n_classes,)
        Those of `best_estimator_`.
    n_features_in_ : int
        The columns that `best_estimator_` takes.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had them.

    See Also
    --------
    RandomizedSearchCV : Tries a sample of the combinations.

    References
    ----------
    - DeCoste and Wagstaff, "Alpha seeding for support vector machines", 2000.
    - Steinwart and Thomann, "liquidSVM: a fast and versatile SVM package", 2017.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastclf import SVC, GridSearchCV
    >>> search = GridSearchCV(SVC(), {"C": [0.01, 0.1, 10]}).fit(*load_iris(return_X_y=True))
    >>> search.best_params_
    {'C': 10}
    """

    def _settings(self) -> Iterable[dict[str, Any]]:
        return model_selection.ParameterGrid(self.param_grid)


class RandomizedSearchCV(SharedSearch, model_selection.RandomizedSearchCV):
    """Cross-validate random draws of some parameters, and share the work among the fits.

    It is scikit-learn's class, and its scores are those of separate fits, to the solver's `tol`.

    Parameters
    ----------
    estimator : estimator
        The model or `Pipeline` to tune. It may be of any library.
    param_distributions : dict or list of dicts
        For each parameter's name, a list of values or a distribution of `scipy.stats`.
    n_iter : int, default=10
        The number of candidates.
    scoring : str, callable, list, tuple or dict, default=None
        How to score a fold: a scorer or its name, or several. None means the estimator's `score`.
    n_jobs : int or None, default=None
        The most fits at once. For fastclf's models these are threads, and None means all cores.
        For any other model they are joblib's workers, and None means one.
    refit : bool, str or callable, default=True
        Whether to fit the best candidate to all rows. With several scorers, the name of the one
        that decides. A callable picks the candidate's number from `cv_results_`.
    cv : int, splitter or iterable, default=None
        The splits. None means five folds, which are stratified for a classifier.
    verbose : int, default=0
        Whether to say what is shared, and show a bar with the best score so far.
    pre_dispatch : int or str, default="2*n_jobs"
        The tasks that joblib's workers are sent ahead. Threads don't use it.
    random_state : int, RandomState or None, default=None
        The seed of the draws, which are scikit-learn's.
    error_score : "raise" or float, default=nan
        The score of a fold that fails. Its candidate ranks last, whatever this is.
    return_train_score : bool, default=False
        Whether to score the training rows too, which takes longer.

    Attributes
    ----------
    cv_results_ : dict of ndarrays
        A column for each parameter, score and time. Shared work counts in the first fit to need it.
    best_estimator_ : estimator
        The best candidate, fitted to all rows, if `refit` is set.
    best_score_ : float
        Its mean score on the test folds.
    best_params_ : dict
        Its parameters.
    best_index_ : int
        Its row in `cv_results_`.
    scorer_ : callable or dict
        The scorer, or the scorers by name.
    n_splits_ : int
        The number of splits.
    refit_time_ : float
        The seconds that the last fit took.
    multimetric_ : bool
        Whether there are several scores.
    classes_ : ndarray of shape (n_classes,)
        Those of `best_estimator_`.
    n_features_in_ : int
        The columns that `best_estimator_` takes.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had them.

    See Also
    --------
    GridSearchCV : Tries every combination.

    References
    ----------
    - Bergstra and Bengio, "Random search for hyper-parameter optimization", 2012.

    Examples
    --------
    >>> from scipy.stats import loguniform
    >>> from sklearn.datasets import load_iris
    >>> from fastclf import SVC, RandomizedSearchCV
    >>> search = RandomizedSearchCV(SVC(), {"C": loguniform(0.01, 100)}, random_state=0)
    >>> bool(search.fit(*load_iris(return_X_y=True)).best_score_ > 0.97)
    True
    """

    def _settings(self) -> Iterable[dict[str, Any]]:
        return model_selection.ParameterSampler(
            self.param_distributions, self.n_iter, random_state=self.random_state
        )
