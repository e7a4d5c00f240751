"""Neural networks, trained by backpropagation or by a genetic algorithm.

Estimators
    _mlp           the multi-layer perceptron
    _evolved       the same network, with evolved weights
    _feed_forward  what those two share: initial weights, and prediction
    _autoencoder   the transformer that learns to reconstruct its input
    _recurrent     the classifier of sequences
Solvers
    _backprop      minibatch backpropagation
    _bptt          backpropagation through time
    _epochs        the epoch loop of those two: learning-rate schedules, and when to stop
    _optimizer     SGD, momentum and Adam: their state, and the check for divergence
    _lbfgs         the full-batch solver
    _evolution     the genetic algorithm
Data
    _weights       weights as users see them: drawing and checking them
    _network       weights as the training kernels see them
    _forward       a fitted network's outputs, in the precision that they need
    _scaling       the units in which a network sees the columns
    _outputs       from labels to an output layer's targets
    _sequences     from the user's sequences and their labels to flat arrays, and back
    _kernels       the compiled code
"""

from ._autoencoder import Autoencoder
from ._evolved import EvolvedMLPClassifier
from ._mlp import MLPClassifier
from ._recurrent import RecurrentClassifier

__all__ = ["Autoencoder", "EvolvedMLPClassifier", "MLPClassifier", "RecurrentClassifier"]
