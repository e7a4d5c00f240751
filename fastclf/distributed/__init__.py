"""Fitting and predicting on Dask arrays and frames. It needs the extra `fastclf[dask]`.

Dask schedules, moves and recovers. Each task runs the local code on one chunk and one thread.

_fit         the entry point of fitting
_routes      which model is fitted which way
_predict     lazy predictions, and accuracy
_copies      the copy of a fitted model that goes to the workers
_text        refuses text columns on the client, and mends their missing values

_alignment   gives each row its own label and weight, with the help of:
_index         compares the indexes of frames, and looks rows up by them
_lineage       finds the shuffles that a collection has been through
_graph       runs a layer of tasks on the current scheduler, and keeps results with its workers
_chunks      the lined-up chunks as the arguments of tasks, and the bar
_reading     on a worker: checks a chunk once, and reads it as a Block in each pass
_source      those chunks as a source of rows

_steps       fits the transformers of a pipeline, with the help of:
_composites    the parts of a Pipeline and of a ColumnTransformer
_step_input    the rows that one step meets, and samples of them
_scalers       scalers, the mean imputer and TF-IDF, from all chunks
_encoders      the one-hot and ordinal encoders, from all chunks

_svc         the exact SVC: pairs of classes as tasks, or one large pair in rounds
_forest      forests: tasks grow the trees, on all rows or on their own samples
_neighbors   k-NN over chunks that stay with the workers
_shards        a worker's search of its own
_mixing      parameter mixing, for the perceptron and the MLP: train on shards, then average
_rounds        one epoch of that, with a network's batches and rate
_shuffle       deals the rows at random to new blocks
"""

from ._fit import fit
from ._predict import decision_function, predict, predict_proba, score, transform

__all__ = ["decision_function", "fit", "predict", "predict_proba", "score", "transform"]
