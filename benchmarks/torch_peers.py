"""The networks in PyTorch, as fast as it allows: tensors in memory, no loader, a fused Adam."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import nn


def _stack(sizes):
    layers = [part for pair in pairwise(sizes) for part in (nn.Linear(*pair), nn.ReLU())]
    for linear in layers[::2]:
        nn.init.xavier_uniform_(linear.weight)
    return layers[:-1]


@dataclass
class _Trainer:
    batch_size: int = 200
    learning_rate_init: float = 0.001
    alpha: float = 0.0001
    max_iter: int = 5
    tol: None = None
    random_state: int = 0

    def _train(self, n_rows, loss_of, clip_norm=None):
        weights = list(self.network.parameters())
        decay = self.alpha / self.batch_size
        adam = torch.optim.Adam(weights, self.learning_rate_init, weight_decay=decay, fused=True)
        for _ in range(self.max_iter):
            for rows in torch.randperm(n_rows).split(self.batch_size):
                adam.zero_grad()
                loss_of(rows).backward()
                if clip_norm:
                    nn.utils.clip_grad_norm_(weights, clip_norm)
                adam.step()
        return self


@dataclass
class MLPClassifier(_Trainer):
    hidden_layer_sizes: tuple = (100,)

    def fit(self, X, y):
        torch.manual_seed(self.random_state)
        self.classes_, codes = np.unique(y, return_inverse=True)
        X, codes = torch.from_numpy(X), torch.from_numpy(codes)
        sizes = X.shape[1], *self.hidden_layer_sizes, len(self.classes_)
        self.network = nn.Sequential(*_stack(sizes))
        loss = nn.CrossEntropyLoss()
        return self._train(len(X), lambda rows: loss(self.network(X[rows]), codes[rows]))

    @torch.inference_mode()
    def predict(self, X):
        return self.classes_[self.network(torch.from_numpy(X)).argmax(1).numpy()]


@dataclass
class Autoencoder(_Trainer):
    hidden_layer_sizes: tuple = (32,)

    def fit(self, X, y=None):
        torch.manual_seed(self.random_state)
        X, sizes = torch.from_numpy(X), (X.shape[1], *self.hidden_layer_sizes)
        self.network = nn.Sequential(*_stack(sizes), *_stack(sizes[::-1]))

        def loss_of(rows):
            batch = X[rows]
            return nn.functional.mse_loss(self.network(batch), batch) * (X.shape[1] / 2)

        return self._train(len(X), loss_of)

    @torch.inference_mode()
    def score(self, X, y=None):
        X = torch.from_numpy(X)
        return -nn.functional.mse_loss(self.network(X), X).item()


@dataclass
class RecurrentClassifier(_Trainer):
    """Padded batches, which are faster on a CPU than packed ones."""

    hidden_size: int = 64
    batch_size: int = 32
    learning_rate_init: float = 0.003
    clip_norm: float = 1.0

    def fit(self, X, y):
        torch.manual_seed(self.random_state)
        self.classes_, codes = np.unique(y, return_inverse=True)
        steps = np.concatenate(X)
        self._mean, self._scale = steps.mean(axis=0), steps.std(axis=0)
        self._cell = nn.RNN(steps.shape[1], self.hidden_size)
        self._output = _stack((self.hidden_size, len(self.classes_)))[0]
        nn.init.xavier_uniform_(self._cell.weight_ih_l0)
        self.network = nn.ModuleList([self._cell, self._output])
        (padded, lengths), codes = self._pad(X), torch.from_numpy(codes)

        def loss_of(rows):
            scores = self._scores(padded[:, rows], lengths[rows])
            return nn.functional.cross_entropy(scores, codes[rows])

        return self._train(len(X), loss_of, self.clip_norm)

    @torch.inference_mode()
    def predict(self, X):
        return self.classes_[self._scores(*self._pad(X)).argmax(1).numpy()]

    def _pad(self, X):
        tensors = [torch.from_numpy((steps - self._mean) / self._scale) for steps in X]
        return nn.utils.rnn.pad_sequence(tensors), torch.tensor([len(steps) for steps in X])

    def _scores(self, padded, lengths):
        states, _ = self._cell(padded[: lengths.max()])
        return self._output(states[lengths - 1, torch.arange(len(lengths))])
