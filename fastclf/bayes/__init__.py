"""Generative classifiers: each predicts the class of largest P(class) P(x | class).

All fit from sufficient statistics that add up over blocks of rows, so one routine serves `fit`,
`partial_fit`, memory maps and Dask. Their shared methods are in `_base.generative`.

_summed       what all but the network share: a search takes their sums once for each fold

_gaussian     GaussianNB
_counts       MultinomialNB and BernoulliNB
_complement   ComplementNB
_categorical  CategoricalNB
_discrete     the smoothing and the priors of those four

_lda          LinearDiscriminantAnalysis
_qda          QuadraticDiscriminantAnalysis
_scatters     their statistics: the within-class scatter matrices
_rounding     whether those may be summed in float32
_covariance   covariance matrices, and shrinking them
_whitening    whitening by them
_products     products with a whitener, on our own threads
_mahalanobis  QDA's distances
_woodbury     the same for regularised classes with far fewer rows than columns

_network      BayesNetClassifier
_columns      reading the columns of any table, as text or numbers
_discretizer  from a column's values to codes: categories and quantile bins
_sketch       a column's values by class, by which a stream's bins move
_structure    the graph: the user's, or the Chow-Liu tree
_tables       the conditional probability tables: counting, smoothing and looking up
_inference    summing out missing values by variable elimination

_kernels      counts and categories (for naive Bayes); scatters, products and mahalanobis (for the
              discriminants); bins and tables (for the network)
"""

from ._categorical import CategoricalNB
from ._complement import ComplementNB
from ._counts import BernoulliNB, MultinomialNB
from ._gaussian import GaussianNB
from ._lda import LinearDiscriminantAnalysis
from ._network import BayesNetClassifier
from ._qda import QuadraticDiscriminantAnalysis

__all__ = [
    "BayesNetClassifier",
    "BernoulliNB",
    "CategoricalNB",
    "ComplementNB",
    "GaussianNB",
    "LinearDiscriminantAnalysis",
    "MultinomialNB",
    "QuadraticDiscriminantAnalysis",
]
