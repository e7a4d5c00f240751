"""Backpropagation through time, vectorised across a batch of sequences that end together."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from .networks import ACTIVATIONS, Descent


@dataclass(kw_only=True)
class RecurrentClassifier(Descent):
    """`X` is a list of sequences. `y` is an array of labels, or a list of each step's labels."""

    hidden_size: int = 64
    activation: str = "tanh"
    hops: int | None = None
    clip_norm: float = 1.0
    recurrent_mask: Any = True
    feedback: bool = False
    batch_size: int = 32
    learning_rate_init: float = 0.003

    def fit(self, X: Any, y: Any) -> Self:
        steps, self.classes_ = np.concatenate(X), np.unique(np.hstack(y))
        self._mean, self._scale = steps.mean(axis=0), steps.std(axis=0)
        self._n_state = self.hidden_size + self.feedback * len(self.classes_)
        sizes = [self._n_state + steps.shape[1], self.hidden_size, len(self.classes_)]
        self._draw(sizes, [self.activation] * 2, steps.dtype)
        parts = [part for layer in self.layers for part in layer[:2]]
        parts[0][: self.hidden_size] *= self.recurrent_mask
        targets = [np.atleast_1d(labels)[:, None] == self.classes_ for labels in y]
        for rows in self._batches(len(X), self.max_iter):
            n_labels = sum(len(targets[row]) for row in rows)
            gradients = self._gradients([X[row] for row in rows], [targets[row] for row in rows])
            gradients[0][: self.hidden_size] *= self.recurrent_mask
            norm = sum(float(np.square(part).sum()) for part in gradients) ** 0.5 / n_labels
            factor = self.clip_norm / max(norm, self.clip_norm)
            for part, gradient in zip(parts, gradients, strict=True):
                self._move(
                    part, (factor * gradient + self.alpha * (part.ndim - 1) * part) / n_labels
                )
        return self

    def predict(self, X: Any) -> Any:
        return self.classes_[self._forward(X)[-1][-1].argmax(axis=1)]

    def _forward(self, X: Any) -> tuple[Any, ...]:
        """Arrays (steps, sequences, ...) of who has begun, the inputs, units and probabilities."""
        (coef, bias, activation), (out_coef, out_bias, _) = self.layers
        steps, begun = _end_together([(x - self._mean) / self._scale for x in X], coef.dtype)
        state, history = np.zeros((len(X), self._n_state), coef.dtype), []
        for step, is_real in zip(steps, begun, strict=True):
            inputs = np.hstack([state, step])
            units = ACTIVATIONS[activation][0](inputs @ coef + bias)
            chances = softmax(units @ out_coef + out_bias, axis=1)
            state = np.hstack([units, chances])[:, : self._n_state] * is_real
            history.append((inputs, units, chances))
        return begun, *map(np.array, zip(*history, strict=True))

    def _gradients(self, X: Any, targets: Any) -> list[Any]:
        """Of the summed loss. Each labelled step sends its error back on its own."""
        (coef, _, activation), (out_coef, _, _) = self.layers
        begun, inputs, units, chances = self._forward(X)
        targets, is_labelled = _end_together(targets, coef.dtype)
        unit_errors, out_errors = np.zeros_like(units), np.zeros_like(chances)
        for source in range(-len(targets), 0):
            own, blame = (
                (chances[source] - targets[source]) * is_labelled[source],
                np.zeros(1, coef.dtype),
            )
            for step in range(source, -len(inputs) - 1, -1)[: _one_more(self.hops)]:
                slopes = ACTIVATIONS[activation][1](units[step]) * begun[step]
                errors = (own @ out_coef.T + blame) * slopes
                out_errors[step] += own * begun[step]
                unit_errors[step] += errors
                blame, fed = np.hsplit(errors @ coef[: self._n_state].T, [self.hidden_size])
                before = inputs[step][:, self.hidden_size : self._n_state]
                own = (
                    before * (fed - (before * fed).sum(1, keepdims=True))
                    if self.feedback
                    else 0 * own
                )
        return [
            part
            for causes, errors in ((inputs, unit_errors), (units, out_errors))
            for part in (np.tensordot(causes, errors, ((0, 1), (0, 1))), errors.sum(axis=(0, 1)))
        ]


def _one_more(hops: int | None) -> int | None:
    return None if hops is None else hops + 1


def _end_together(sequences: Any, dtype: Any) -> tuple[Any, Any]:
    """Pad at the front, to (steps, sequences, width). Also return which steps are real."""
    padded = np.zeros((max(map(len, sequences)), len(sequences), sequences[0].shape[1]), dtype)
    is_real = np.zeros((*padded.shape[:2], 1), bool)
    for number, sequence in enumerate(sequences):
        padded[-len(sequence) :, number], is_real[-len(sequence) :, number] = sequence, True
    return padded, is_real
