"""Fitting and predicting on Dask arrays and frames. It needs the extra `fastclf[dask]`.

Dask schedules, moves and recovers. Each task runs the local code on one chunk and one thread.

_chunks  the chunks of X, y and the weights, lined up; sums over them
_fit     which model takes which way
_mixing  the way of the perceptron and the MLP: train on shards, then average
_lazy    predictions
"""

from ._fit import fit
from ._lazy import decision_function, predict, predict_proba, transform

__all__ = ["decision_function", "fit", "predict", "predict_proba", "transform"]
