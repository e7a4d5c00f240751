"""Logistic regression, whose classes are coupled by the softmax.

regression    the LogisticRegression estimator
regression_cv  the LogisticRegressionCV estimator
model         what those two share
path          LogisticRegression along C, in a search
problem       the objective, and its duality gap
solver        which route a penalty takes, and where it starts
descent       the loop of every route, with its line search
data_term     what a pass over the rows sums
costs         what each kind of Hessian costs
hessians      the whole Hessian, the classes' blocks of it, and its diagonal
damping       what shortens Newton's first steps
smooth        directions under the L2 penalty or none
separation    how a fit without a penalty ends
proximal      directions under an L1 norm, by the family's `_lasso`
working_sets  the same for many columns, a few at a time
row_space     the L2 penalty on wide sparse rows
gram          its products with the rows
stiff_terms   its preconditioner along a path
row_basis     the L2 penalty on wide dense rows
subsets       fewer rows or columns, which stand in for all
"""

from .regression import LogisticRegression
from .regression_cv import LogisticRegressionCV

__all__ = ["LogisticRegression", "LogisticRegressionCV"]
