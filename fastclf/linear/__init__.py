"""Linear classifiers: one hyperplane, or "unit", for each class.

_hyperplanes   what all estimators do once they are fitted, or given weights by hand
_predictions   the best class of many dense rows
_rows          the rows' lengths
_path          a search along C, for LinearSVC and logistic regression

_perceptron    the Perceptron estimator
_sgd_classifier  the SGDClassifier estimator
_sgd_estimator  what those two share: `fit`, `partial_fit` and probabilities
_sgd           their solver: epochs of stochastic gradient descent
_sgd_units     the weights while they train: their layout over threads and shards, and one epoch
_sgd_schedule  each unit's learning rate, and when it stops

_logistic      logistic regression, in a package of its own

_linear_svc    the LinearSVC estimator
_svc_path      its starts along C
_problem       the objective, and what the solvers are given and return
_stopping      where LinearSVC stops: the duality gap, and the rule on it
_solvers       which solver runs
_costs         what each would cost
_stream        `partial_fit`, and its summary of earlier batches
_held_rows     the rows that a stream holds until their classes are mixed
_origin        columns far from the origin: when to free the intercept, or to centre them
_dual          the dual solver: coordinate descent with shrinking
_support       its step on all support vectors at once, where that stalls
_interior_point  what finishes the hinges where that is slow
_newton        the primal solver: Newton's method, over any source of rows
_small         its steps on a small table, in one kernel
_hessians      its directions: by Cholesky, conjugate gradients or coordinate descent
_row_hessians  those for fewer rows than columns, by the rows' Gram matrix
_lasso         those under the L1 penalty
_data_term     its loss over all rows: from scores kept in memory, or recomputed in each pass
_block         the loss, gradient and Hessian of one block of rows
_quasi_newton  the primal solver of wide rows on a disk or a cluster: L-BFGS, a step for each pass
_preconditioner  its first guess at a Hessian
_limited_memory  the steps that correct such a guess

_kernels       sgd (an epoch), step_rules (its losses), units (one row against its weights),
               perceptron (the plain rule's and the hinge's epoch on short rows, and the shuffle),
               drafts (their float32 copy, and rows' lengths), predict,
               losses (each smooth loss and its derivatives),
               newton (scores, gradients and curvatures), matrices (copies and solutions),
               line_search, lasso (Newton's step under the L1 penalty), dual (coordinate descent),
               small (all of a unit's steps), centred (rows less a centre), fetch (rows ahead),
               two_loop (L-BFGS)
"""

from ._linear_svc import LinearSVC
from ._logistic import LogisticRegression, LogisticRegressionCV
from ._perceptron import Perceptron
from ._sgd_classifier import SGDClassifier

__all__ = ["LinearSVC", "LogisticRegression", "LogisticRegressionCV", "Perceptron", "SGDClassifier"]
