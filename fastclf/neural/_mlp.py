"""The multi-layer perceptron."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from .._base import constraints, labels, multilabel
from . import _early_stopping, _epochs, _feed_forward, _optimizer, _weights
from ._mlp_training import GradientTrainedClassifier
from ._outputs import RowCounts


class MLPClassifier(GradientTrainedClassifier):
    """A feed-forward network, trained by backpropagation.

    It takes the parameters of :class:`sklearn.neural_network.MLPClassifier`, and eight more.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(100,)
        The units of each hidden layer. `()` is a linear model.
    activation : {"relu", "tanh", "logistic", "identity"}, or one for each hidden layer
        The hidden units' activation function.
    solver : {"adam", "sgd", "lbfgs"}, default="adam"
        The first two take minibatches. "lbfgs" takes all rows at each iteration, in float64.
    alpha : float, default=0.0001
        The L2 penalty: alpha / 2 times the squared weights, divided by the rows of a batch.
    batch_size : int or "auto", default="auto"
        The rows of a minibatch. "auto" is 200. 1 is online backpropagation, with a step a row.
    learning_rate : {"constant", "invscaling", "adaptive"}, default="constant"
        For "sgd". "invscaling" divides the rate by `(t_ + 1) ** power_t` after each epoch.
        "adaptive" divides it by 5 where training would otherwise stop, down to 1e-6.
    learning_rate_init : float, default=0.001
        The learning rate, before any schedule.
    power_t : float, default=0.5
        The exponent of "invscaling".
    max_iter : int, default=200
        The most epochs in `fit`, or iterations of "lbfgs".
    shuffle : bool, default=True
        Whether each epoch takes the rows in a new order.
    random_state : int, RandomState or None, default=None
        Seeds the initial weights, the validation split and the shuffles.
    tol : float or None, default=1e-4
        Training stops after more than `n_iter_no_change` epochs in which the loss (or the
        validation score) hasn't improved by this much. None runs all `max_iter` epochs.
        For "lbfgs", it stops when no entry of the gradient is larger.
    verbose : int, default=False
        Whether to show a progress bar.
    warm_start : bool, default=False
        Whether `fit` starts from the weights of the last one.
    momentum : float, default=0.9
        For "sgd". 0 is plain gradient descent.
    nesterovs_momentum : bool, default=True
        Whether the momentum is Nesterov's.
    early_stopping : bool, default=False
        Whether to stop by the `scoring` on a `validation_fraction` of the rows, or on `X_val`, and
        keep the weights that did best there.
    validation_fraction : float, default=0.1
        The share of the rows that `early_stopping` holds out.
    beta_1, beta_2, epsilon : float, default=0.9, 0.999, 1e-8
        Adam's decay rates, and the number that keeps its divisor from 0.
    n_iter_no_change : int, default=10
        How many epochs without improvement are tolerated.
    max_fun : int, default=15000
        The most evaluations of the loss by "lbfgs".
    loss : {"log_loss", "squared_error"}, default="log_loss"
        The cross-entropy, or half the summed squared error of logistic outputs.
    scoring : str, callable or None, default=None
        For `early_stopping`: one of scikit-learn's scorers or its name, or a function of labels and
        probabilities. Higher is better, and the loss breaks ties. None is the accuracy, but the
        loss alone decides for tags, or if one class is under a tenth as common as another.
    target_loss : float or None, default=None
        Stop after the first epoch whose loss is below this.
    initial_weights : (coefs, intercepts) or None, default=None
        Lists like `coefs_` and `intercepts_`. They may stop short: later layers start at random.
        `activation` may then stop at the same layer, and the later ones are "relu".
    frozen_layers : int, default=0
        How many of the first layers keep their `initial_weights`, or those of an earlier fit.
    standardize : bool or "auto", default="auto"
        Whether to train on standardised columns. "auto" does where their origin or units would
        defeat training. `coefs_` and `intercepts_` take the columns as they are all the same, but
        `alpha` penalises the standardised weights. False is scikit-learn's problem.
    class_weight : dict, list of dict or "balanced", default=None
        A factor on each class's rows. "balanced" gives all classes the same total weight. For tags,
        a dict has factors on each tag's own loss in the rows that have it, a list has a dict for
        each tag's 0 and 1, and "balanced" balances each tag.
    n_jobs : int or None, default=None
        The number of threads. None means all cores. It never changes the result.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coefs_ : list of ndarray of shape (inputs, units), one for each layer
    intercepts_ : list of ndarray of shape (units,)
    loss_ : float
        The mean loss of a row as it was met in the last epoch, with the penalty.
    loss_curve_ : list of float
    best_loss_ : float, or None with `early_stopping`
    validation_scores_, validation_losses_ : list of float, or None without `early_stopping`
    best_validation_score_ : float, or None without `early_stopping`
        That of the weights that were kept.
    n_iter_ : int
        The epochs or iterations that the last call ran.
    t_ : int
        The rows learned from, over all epochs.
    n_layers_ : int
        With the input and the output.
    n_outputs_ : int
    out_activation_ : {"softmax", "logistic"}
    n_features_in_ : int
    feature_names_in_ : ndarray of str, if X had column names

    See Also
    --------
    EvolvedMLPClassifier : The same network, trained without a gradient.
    Autoencoder : Pretrains the hidden layers without labels.
    RecurrentClassifier : A network for sequences.

    References
    ----------
    - Rumelhart, Hinton and Williams, "Learning representations by back-propagating errors", 1986.
    - Glorot and Bengio, "Understanding the difficulty of training deep feedforward neural
      networks", 2010.
    - Kingma and Ba, "Adam: a method for stochastic optimization", 2015.

    Examples
    --------
    >>> from fastclf import MLPClassifier
    >>> corners = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> model = MLPClassifier(8, "tanh", solver="lbfgs", random_state=0)
    >>> model.fit(corners, [0, 1, 1, 0]).predict(corners).tolist()
    [0, 1, 1, 0]
    """

    _constraints: ClassVar[dict[str, constraints.Constraint]] = {
        **_optimizer.CONSTRAINTS,
        **_epochs.CONSTRAINTS,
        **_early_stopping.CONSTRAINTS,
        **_feed_forward.CONSTRAINTS,
        "solver": constraints.one_of("adam", "sgd", "lbfgs"),
        "learning_rate": constraints.one_of("constant", "invscaling", "adaptive"),
        "power_t": constraints.NON_NEGATIVE,
        "nesterovs_momentum": constraints.BOOLEAN,
        "frozen_layers": constraints.integer(0),
        "class_weight": multilabel.CLASS_WEIGHT,
        "beta_1": constraints.BELOW_ONE,
        "beta_2": constraints.BELOW_ONE,
        "epsilon": constraints.POSITIVE,
        "standardize": constraints.BOOLEAN | constraints.one_of("auto"),
        "max_fun": constraints.integer(1),
        "loss": constraints.one_of("log_loss", "squared_error"),
        "target_loss": constraints.NON_NEGATIVE | constraints.NONE,
    }

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: Any = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: int | np.random.RandomState | None = None,
        tol: float | None = 1e-4,
        verbose: int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: int = 10,
        max_fun: int = 15000,
        loss: str = "log_loss",
        scoring: Any = None,
        target_loss: float | None = None,
        initial_weights: Any = None,
        frozen_layers: int = 0,
        standardize: bool | str = "auto",
        class_weight: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.solver = solver
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.power_t = power_t
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.random_state = random_state
        self.tol = tol
        self.verbose = verbose
        self.warm_start = warm_start
        self.momentum = momentum
        self.nesterovs_momentum = nesterovs_momentum
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.beta_1 = beta_1
        self.beta_2 = beta_2
        self.epsilon = epsilon
        self.n_iter_no_change = n_iter_no_change
        self.max_fun = max_fun
        self.loss = loss
        self.scoring = scoring
        self.target_loss = target_loss
        self.initial_weights = initial_weights
        self.frozen_layers = frozen_layers
        self.standardize = standardize
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @classmethod
    def from_weights(
        cls,
        coefs: Any,
        intercepts: Any,
        activation: Any = "relu",
        classes: Any = None,
        **parameters: Any,
    ) -> Self:
        """Make a fitted model from given weights, which `partial_fit` can train further.

        Parameters
        ----------
        coefs : list of array-like of shape (n_inputs, n_units)
            Each layer's weights. The last has a unit for each class, or one unit whose positive
            score means `classes[1]`. A layer of one unit may give a vector.
        intercepts : list of array-like of shape (n_units,)
            Each layer's biases.
        activation : str, or one for each hidden layer, default="relu"
            As in the constructor, or "step": 1 where a score is positive, else 0. A network with
            step units predicts, but can't learn.
        classes : array-like of shape (n_classes,), default=None
            The class of each output unit. None means 0, 1, and so on.
        **parameters : dict
            Other parameters of the constructor.

        Returns
        -------
        MLPClassifier
            The fitted model.

        Examples
        --------
        >>> hidden, output = [[1, -1], [-1, 1]], [1, 1]
        >>> xor = MLPClassifier.from_weights([hidden, output], [[-0.5, -0.5], -0.5], "step")
        >>> xor.predict([[0, 0], [0, 1], [1, 0], [1, 1]]).tolist()
        [0, 1, 1, 0]
        """
        weights = _weights.check(coefs, intercepts)
        n_features, *hidden, n_outputs = _weights.sizes_of(weights)
        model = cls(tuple(hidden), activation, **parameters)
        constraints.check_parameters(model)
        model.classes_, order = labels.given_classes(classes, n_outputs)
        for parts in weights:
            parts[-1] = labels.in_class_order(parts[-1].T, order).T
        model.n_features_in_, model._is_multilabel, model.n_iter_ = n_features, False, 0
        model._reset(weights, are_given=True)
        model._row_counts = RowCounts(np.ones(len(model.classes_), bool))
        return model
