"""Neural networks: layers of units, whose weights descend the gradient of a loss.

_mlp          the feed-forward classifier
_autoencoder  the transformer that learns to reproduce its input
_recurrent    the classifier of sequences
_weights      weights as users see them: drawing, checking, and the sizes of layers
_network      weights as kernels see them, and running a network forward
_descent      the stochastic solvers: their state, one epoch, and when to stop
_lbfgs        the full-batch solver
_outputs      from labels to an output layer's targets, and from its scores to verdicts
_sequences    from the user's sequences and their labels to flat arrays, and back
_unrolling    a recurrent network through time: one epoch, and prediction
_kernels      layers (forward and back), losses, update (gradient and step), batches,
              online (row by row), recurrent (through time), sequences (padding and moments)
"""

from ._autoencoder import Autoencoder
from ._mlp import MLPClassifier
from ._recurrent import RecurrentClassifier

__all__ = ["Autoencoder", "MLPClassifier", "RecurrentClassifier"]
