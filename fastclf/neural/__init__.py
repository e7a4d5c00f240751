"""Neural networks, trained by backpropagation or by a genetic algorithm.

Estimators
    _mlp               the multi-layer perceptron
    _mlp_training      how that one learns
    _evolved           the same network, with evolved weights
    _feed_forward      what those two share: initial weights, prediction and hidden features
    _autoencoder       the transformer that learns to reconstruct its input
    _recurrent         the classifier of sequences
    _elman             what that one does between its input and the solver
    _step_transformer  any transformer, applied to each step of sequences
Solvers
    _backprop          minibatch backpropagation
    _bptt              backpropagation through time
    _epochs            the epoch loop of those two: learning-rate schedules, and when to stop
    _early_stopping    judging the epochs on rows that don't train
    _optimizer         SGD, momentum and Adam: their state, and the check for divergence
    _lbfgs             the full-batch solver
    _evolution         the genetic algorithm
    _fitness           its goals
    _evaluator         a population's costs by those
Data
    _weights           weights as users see them: drawing and checking them
    _network           weights as the training kernels see them
    _forward           a fitted network's outputs, in the precision that they need
    _scaling           the units in which a network sees the columns
    _outputs           from labels to an output layer's targets, and from its scores to predictions
    _scoring           judging those scores by a scorer
    _sequences         from the user's sequences and their labels to flat arrays, and back
    _kernels           the compiled code
"""

from ._autoencoder import Autoencoder
from ._evolved import EvolvedMLPClassifier
from ._mlp import MLPClassifier
from ._recurrent import RecurrentClassifier
from ._step_transformer import StepTransformer

__all__ = [
    "Autoencoder",
    "EvolvedMLPClassifier",
    "MLPClassifier",
    "RecurrentClassifier",
    "StepTransformer",
]
