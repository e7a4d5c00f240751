"""Each route that a size switches on, at its real size, against the NumPy reference."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastclf import HopfieldClassifier, HopfieldNetwork
from fastclf.hopfield import _classifier, _matrix, _recall
from fastclf.reference import hopfield as reference

from ..samples import clusters
from .test_network import noisy, spins


def spy(module, name):
    return mock.patch.object(module, name, side_effect=getattr(module, name))


def checked_recall(model, expected, probes):
    """Compare a recall with the reference's, and return the kernel's calls."""
    with spy(_recall, "run_sweeps") as kernel:
        trace = model.recall_trace(probes)
    assert_array_equal(trace.states, expected.recall(probes))
    assert_allclose(trace.energies[:, -1], expected.energy(trace.states), atol=1e-9)
    return [call.args for call in kernel.call_args_list]


@pytest.mark.parametrize(
    ("n_copies", "n_others", "n_probes", "couplings", "fields"),
    [
        (1, 20, 199, np.int8, np.float32),
        (1, 20, 200, np.int8, np.int16),
        (109, 0, 200, np.int8, np.int16),  # 299 × 109 < 2**15
        (110, 0, 200, np.int8, np.float32),
        (127, 0, 200, np.int8, np.float32),
        (128, 0, 200, np.float32, np.float32),
        (1, 148, 20, np.int8, np.float32),  # fewer patterns than half the units
        (1, 149, 20, np.float32, np.float32),
        (2**15 - 1, 0, 20, np.float32, np.float32),  # summed in 16 bits
        (2**15, 0, 20, np.float32, np.float32),
        (56_111, 0, 20, np.float32, np.float32),  # 299 × 56,111 < 2**24
        (56_112, 0, 20, np.float64, np.float64),
    ],
)
def test_hebbs_couplings_and_fields_take_the_narrowest_exact_type(
    n_copies, n_others, n_probes, couplings, fields
):
    distinct = spins(1 + n_others, 300)
    counts = np.append(n_copies, np.ones(n_others, int))
    model = HopfieldNetwork("hebb").fit(distinct.astype(np.int8).repeat(counts, axis=0))
    expected = reference.HopfieldNetwork("hebb").fit(np.sqrt(counts)[:, None] * distinct)
    assert_allclose(model.weights_, expected.weights_, atol=1e-12)
    probes = noisy(distinct[np.arange(n_probes) % len(distinct)], 0.1)
    memory = checked_recall(model, expected, probes)[0][3]
    assert (memory.couplings.dtype, memory.fields.dtype) == (couplings, fields)


@pytest.mark.parametrize("rule", ["hebb", "pseudo_inverse"])
@pytest.mark.parametrize(("n_patterns", "has_factor"), [(99, True), (100, False)])
def test_few_patterns_give_the_first_fields_through_their_overlaps(rule, n_patterns, has_factor):
    patterns = spins(n_patterns, 200)
    model, expected = (
        cls(rule).fit(patterns) for cls in (HopfieldNetwork, reference.HopfieldNetwork)
    )
    memory = checked_recall(model, expected, noisy(patterns[:20], 0.1))[0][3]
    assert bool(memory.left.size) == has_factor


@pytest.mark.parametrize(
    ("rule", "learner"),
    [("hebb", "_add_by_hebb"), ("storkey", "_add_by_storkey"), ("pseudo_inverse", "_extend_basis")],
)
def test_many_patterns_are_learnt_in_blocks(rule, learner):
    # The second block brings new patterns, and all together span only part of the space.
    patterns = np.vstack([spins(32, 200)[np.arange(1024) % 32], spins(6, 200, seed=1)])
    with spy(_matrix, learner) as learn:
        weights = HopfieldNetwork(rule).fit(patterns).weights_
    assert [len(call.args[1]) for call in learn.call_args_list] == [1024, 6]
    assert_allclose(weights, reference.HopfieldNetwork(rule).fit(patterns).weights_, atol=1e-9)


def test_a_wide_dense_memory_tracks_only_the_near_patterns():
    patterns = spins(300, 256)
    probes = np.vstack([spins(10, 256, seed=1), noisy(patterns[:10], 0.3)])
    model = HopfieldNetwork("dense", n_jobs=1).fit(patterns)
    memory = checked_recall(model, reference.HopfieldNetwork("dense").fit(patterns), probes)[0][3]
    assert 0 < memory.active_sets[0, 0]["count"] < 30


def test_a_long_thermal_recall_runs_in_stages():
    options = {"temperature": 0.8, "max_sweeps": 131, "random_state": 0}
    model, expected = (
        cls(**options).fit(spins(2, 20)) for cls in (HopfieldNetwork, reference.HopfieldNetwork)
    )
    calls = checked_recall(model, expected, spins(30, 20, seed=1))
    assert [(call[4].first_sweep, call[4].n_sweeps) for call in calls] == [(0, 128), (128, 3)]


def test_the_classifier_encodes_many_rows_in_blocks():
    X, y = clusters(8300, 128, spread=0.25, zeros=0)
    model = HopfieldClassifier("pseudo_inverse").fit(X, y)
    assert_allclose(model.thresholds_, np.quantile(X, [0.2, 0.4, 0.6, 0.8], axis=0).T, atol=0.01)
    with spy(_classifier, "recall") as recall:
        predictions = model.predict(X)
    assert [len(call.args[1]) for call in recall.call_args_list] == [8192, 108]
    states = 2.0 * (X[:, :, None] > model.thresholds_).reshape(len(X), -1) - 1
    prototypes = np.array(
        [np.where(states[y == code].sum(axis=0) > 0, 1.0, -1) for code in range(3)]
    )
    expected = reference.HopfieldNetwork("pseudo_inverse").fit(prototypes).recall(states[8000:])
    assert_array_equal(predictions[8000:], (expected @ prototypes.T).argmax(axis=1))
