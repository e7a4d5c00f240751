"""Fitting and predicting on Dask arrays and frames. It needs the extra `fastclf[dask]`.

Dask schedules, moves and recovers. Each task runs the local code on one chunk and one thread.

_alignment  gives each row its own label and weight, with the help of:
_index        compares the indexes of frames, and looks rows up by them
_lineage      finds the shuffles that a collection has been through
_source     the lined-up chunks as a source of rows
_fit        the entry point of fitting
_routes     which model is fitted which way
_mixing     parameter mixing, for the perceptron and the MLP: train on shards, then average
_shuffle    deals the rows at random to new blocks, for those two
_predict    lazy predictions, and accuracy
"""

from ._fit import fit
from ._predict import decision_function, predict, predict_proba, score, transform

__all__ = ["decision_function", "fit", "predict", "predict_proba", "score", "transform"]
