import dataclasses

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import hadamard
from scipy.special import softmax
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from fastclf import HopfieldNetwork, load, save
from fastclf._base import memory
from fastclf.reference import hopfield as reference

RULES = ["hebb", "storkey", "pseudo_inverse", "dense"]
each_rule = pytest.mark.parametrize("rule", [*RULES, "auto"])


def spins(n_patterns, n_units, seed=0):
    return np.random.default_rng(seed).choice([-1.0, 1.0], (n_patterns, n_units))


def noisy(patterns, share):
    return np.where(np.random.default_rng(9).random(patterns.shape) < share, -patterns, patterns)


@pytest.mark.parametrize("rule", RULES[:3])
@pytest.mark.parametrize(("n_patterns", "n_units"), [(1, 1), (3, 17), (40, 65), (70, 33)])
def test_weights_are_the_textbooks(rule, n_patterns, n_units, monkeypatch):
    monkeypatch.setattr("fastclf.hopfield._matrix._BLOCK_PATTERNS", 16)
    patterns = spins(n_patterns, n_units)
    patterns[-1] = -patterns[0]
    weights = HopfieldNetwork(rule).fit(patterns).weights_
    assert_allclose(weights, reference.HopfieldNetwork(rule).fit(patterns).weights_, atol=1e-10)
    assert_array_equal(weights, weights.T)
    assert not weights.diagonal().any()


@each_rule
@pytest.mark.parametrize(("n_patterns", "n_units"), [(2, 15), (6, 64), (20, 129), (70, 48)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"beta": 0.1},
        {"update": "synchronous", "max_sweeps": 2},
        {"temperature": 0.7, "max_sweeps": 3, "random_state": 0},
    ],
    ids=str,
)
def test_recall_and_energy_follow_the_reference(rule, n_patterns, n_units, options):
    patterns = spins(n_patterns, n_units)
    probes = np.vstack([noisy(patterns, 0.3), spins(30, n_units, seed=1)])
    probes[::3, ::2] = np.nan
    ours = HopfieldNetwork(rule, **options).fit(patterns)
    theirs = reference.HopfieldNetwork(rule, **options).fit(patterns)
    trace, expected = ours.recall_trace(probes), theirs.recall(np.nan_to_num(probes))
    assert_array_equal(np.nan_to_num(trace.states), expected)
    assert_allclose(trace.energies[:, -1], theirs.energy(expected), atol=1e-9)
    assert_allclose(ours.energy(probes), theirs.energy(np.nan_to_num(probes)), atol=1e-9)


@each_rule
@pytest.mark.parametrize("seed", range(5))
def test_an_asynchronous_step_never_raises_the_energy(rule, seed):
    model = HopfieldNetwork(rule, beta=0.5 + 2 * seed).fit(spins(3 + 4 * seed, 24, seed))
    states = spins(50, 24, seed + 5)
    for unit in [*range(24)] * 2:
        before, states = model.energy(states), model.recall(states, clamp=np.arange(24) != unit)
        assert (model.energy(states) <= before + 1e-12).all()


@pytest.mark.parametrize(
    ("rule", "n_patterns"), list(zip(RULES, [100, 200, 400, 10000], strict=True))
)
def test_each_rule_holds_its_load_in_a_thousand_units(rule, n_patterns):
    patterns = spins(n_patterns, 1000)
    recalled = HopfieldNetwork(rule).fit(patterns).recall(noisy(patterns[:100], 0.1))
    assert np.mean(recalled != patterns[:100]) <= 0.01


@pytest.mark.parametrize("counts", [[127], [128], [126, 1], [127, 1], [100, 100], [300, 1]])
def test_hebbs_counts_stay_exact_as_they_outgrow_a_byte(counts):
    pattern, model = spins(1, 300), HopfieldNetwork("hebb")
    for count in counts:
        model.partial_fit(pattern.repeat(count, axis=0))
    assert_allclose(model.weights_, sum(counts) * (pattern.T @ pattern - np.eye(300)) / 300)
    assert_array_equal(model.recall(noisy(pattern, 0.2)), pattern)


@pytest.mark.parametrize("n_patterns", [1, 7, 9, 248, 249, 256, 1030])
def test_hebbs_weights_are_the_mean_products_for_any_number_of_patterns(n_patterns):
    patterns = spins(n_patterns, 70).astype(float)
    patterns[:, 1] = -patterns[:, 0]  # which differ in every pattern
    expected = (patterns.T @ patterns - n_patterns * np.eye(70)) / 70
    assert_allclose(HopfieldNetwork("hebb").fit(patterns).weights_, expected)


def test_hebbs_rule_collapses_past_its_capacity():
    patterns = spins(200, 1000)
    for n_patterns, (least, most) in {120: (0, 0.02), 200: (0.2, 0.5)}.items():
        trace = HopfieldNetwork("hebb").fit(patterns[:n_patterns]).recall_trace(patterns[:50])
        assert least <= np.mean(trace.states != patterns[:50]) <= most


@each_rule
def test_half_of_a_pair_recalls_the_other(rule):
    pairs = spins(5, 200) > 0
    cues = np.where(np.arange(200) < 100, pairs, np.nan)
    model = HopfieldNetwork(rule).fit(pairs)
    assert_array_equal(model.recall(cues, clamp=True), pairs.astype(float), strict=True)
    cues[:, 0] = 1 - cues[:, 0]
    assert_array_equal(model.recall(cues, clamp=True)[:, 0], cues[:, 0])
    assert_array_equal(model.recall(cues), pairs)


@each_rule
def test_a_unit_without_a_field_keeps_its_state(rule):
    model = HopfieldNetwork(rule).fit([[1, 1, 1], [1, 1, -1], [-1, -1, 1], [-1, -1, -1]])
    probes = np.array([[1, 1, 1], [1, 1, -1], [1, 1, np.nan]])
    if rule != "storkey":  # which depends on the order, and leaves a small field
        assert_array_equal(model.recall(probes), probes)
    lone = HopfieldNetwork(rule).fit([[1], [-1]])
    assert_array_equal(lone.recall(probes[:, 2:]), probes[:, 2:])


def test_a_two_cycle_is_noticed():
    model = HopfieldNetwork(update="synchronous").fit([[1, -1]])
    trace = model.recall_trace([[1, 1], [1, -1]])
    assert trace.converged.tolist() == [False, True]
    assert trace.n_sweeps.tolist() == [2, 1]
    assert trace.energies.tolist() == [[0.5, 0.5], [-0.5, -0.5]]
    with pytest.raises(dataclasses.FrozenInstanceError):
        trace.states = None
    with pytest.warns(ConvergenceWarning, match="1 of 2 probes ended in a two-cycle"):
        model.recall([[1, 1], [1, -1]])
    with pytest.warns(ConvergenceWarning, match="max_sweeps=1"):
        model.set_params(update="asynchronous", max_sweeps=1).recall([[1, 1]])


@pytest.mark.parametrize("rule", ["hebb", "dense"])
def test_a_temperature_samples_the_boltzmann_distribution(rule):
    states = 2.0 * (np.arange(8)[:, None] >> np.arange(3) & 1) - 1
    model = HopfieldNetwork(rule, temperature=1.5, max_sweeps=130, random_state=0)
    trace = model.fit(states[[1, 3, 1]]).recall_trace(np.ones((4000, 3)))
    counts = np.bincount((trace.states > 0) @ [1, 2, 4], minlength=8)
    assert_allclose(counts / 4000, softmax(-model.energy(states) / 1.5), atol=0.02)
    assert trace.energies.shape == (4000, 130)
    assert_allclose(trace.energies[:, -1], model.energy(trace.states), atol=1e-12)


@each_rule
@pytest.mark.usefixtures("eager_threads")
def test_streams_threads_and_batches_change_nothing(rule):
    patterns, probes = spins(60, 100), spins(101, 100, seed=1)
    whole, stream = HopfieldNetwork(rule, n_jobs=1).fit(patterns), HopfieldNetwork(rule, n_jobs=2)
    for batch in np.split(patterns, [1, 20, 55]):
        stream.partial_fit(batch)
    expected = whole.recall(probes)
    assert stream.n_patterns_ == 60
    assert_array_equal(stream.recall(probes), expected)
    assert_array_equal(whole.recall(probes[77:78]), expected[77:78])
    assert_array_equal(getattr(stream, "patterns_", patterns), patterns)


def test_counts_beyond_a_byte_stay_exact():
    pattern = spins(1, 400)
    model = HopfieldNetwork().fit(pattern.repeat(130, axis=0))
    assert model.energy(pattern) == pytest.approx(-130 * 399 / 2, rel=1e-15)
    assert_array_equal(model.recall(noisy(pattern, 0.3)), pattern)


@pytest.mark.parametrize(
    "convert",
    [
        lambda S: S.astype(np.int8),
        lambda S: np.asfortranarray(S, ">f4"),
        lambda S: S.astype(np.float16),
        lambda S: S > 0,
        lambda S: (S > 0).astype(np.uint8),
        lambda S: (S > 0).astype(int).tolist(),
        lambda S: sparse.csr_array(S > 0),
        lambda S: pd.DataFrame(S > 0).add_prefix("unit "),
    ],
)
def test_results_come_in_the_encoding_of_the_patterns(convert):
    patterns = spins(3, 70)
    converted = convert(patterns)
    recalled = HopfieldNetwork().fit(converted).recall(convert(noisy(patterns, 0.1)))
    expected = converted.toarray() if sparse.issparse(converted) else np.asarray(converted)
    assert_array_equal(recalled, expected)
    assert recalled.dtype.kind == expected.dtype.kind


def test_patterns_of_all_ones_leave_the_encoding_open():
    model = HopfieldNetwork().fit(np.ones((1, 5), np.uint8))
    assert model.recall([[0, 0, 0, 0, 1]]).tolist() == [[0] * 5]
    assert model.recall([[-1, -1, -1, -1, 1]]).tolist() == [[-1] * 5]


def test_bad_input_is_named_and_leaves_the_memory(monkeypatch):
    model = HopfieldNetwork().fit([[1, -1, 1]])
    before = model.weights_
    for call, argument, message in [
        (model.fit, [[1, 0.5]], r"row 0, column 1 \(counting from 0\) is 0.5"),
        (model.fit, [[1, 0, -1]], "one encoding"),
        (model.fit, [[1, np.nan]], "is nan"),
        (model.partial_fit, [[1, 0, 1]], "±1, like the stored"),
        (model.recall, [[1, np.inf, 1]], "or NaN for unknown"),
        (model.recall, [[1, 1]], "2 features"),
        (lambda mask: model.recall([[1, 1, 1]], mask), [0, 2], "clamp must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            call(argument)
    for name in model.get_params():
        with pytest.raises(ValueError, match=f"The '{name}' parameter"):
            clone(model).set_params(**{name: np.nan}).fit([[1, -1]])
    with pytest.raises(ValueError, match="rule has changed"):
        model.set_params(rule="storkey").partial_fit([[1, 1, 1]])
    monkeypatch.setattr(memory, "memory_limit", lambda: 100)
    with pytest.raises(ValueError, match=r"would need.*rule='dense'"):
        model.fit([[1, -1, 1]])
    assert_array_equal(model.weights_, before)
    with pytest.raises(NotFittedError):
        clone(model).recall([[1]])


def test_many_patterns_are_stable_at_a_high_beta_and_a_low_temperature():
    patterns = np.random.default_rng(0).random((100_000, 128)) < 0.5
    model = HopfieldNetwork("dense", beta=10, temperature=0.01, max_sweeps=1, random_state=0)
    assert_array_equal(model.fit(patterns).recall(patterns[:5]), patterns[:5])


def test_storkeys_divergence_warns():
    with pytest.warns(ConvergenceWarning, match="diverged"):
        HopfieldNetwork("storkey").fit(load_digits().data > 7)


@pytest.mark.parametrize("copies", [1, 120])
def test_many_probes_converge_as_each_does_alone(copies):
    """Many get 16-bit fields, unless a repeated pattern makes a field too large for that."""
    random = np.random.default_rng(0)
    patterns = random.choice([-1, 1], (5, 300))
    model = HopfieldNetwork("hebb").fit(np.vstack([patterns[1:], patterns[[0] * copies]]))
    probes = patterns[np.arange(250) % 5] * random.choice([-1, 1], (250, 300), p=[0.02, 0.98])
    together = model.recall_trace(probes)
    assert_array_equal(together.states, [model.recall([probe])[0] for probe in probes])
    assert_allclose(
        together.energies[:, -1], [model.energy([state])[0] for state in together.states]
    )


def silhouettes(n_images):
    """Rectangles on a 28 by 28 ground, which share most of their bits, as images of clothes do."""
    random, at = np.random.default_rng(0), np.abs(np.arange(28) - 13.5)
    sizes = random.permutation(np.indices((6, 6)).reshape(2, -1).T)[:n_images] * 2 + 3
    return np.array([np.outer(at < height, at < width).ravel() for height, width in sizes])


def test_the_default_recalls_each_of_many_alike_images():
    images = silhouettes(30)
    damaged = images ^ (np.random.default_rng(1).random(images.shape) < 0.1)
    model = HopfieldNetwork().fit(images)
    assert_array_equal(model.recall(damaged), images)


@pytest.mark.parametrize(("n_patterns", "n_units"), [(3, 25), (5, 64), (12, 100), (55, 400)])
def test_the_default_has_weights_within_hebbs_textbook_capacity(n_patterns, n_units):
    for seed in range(10):
        patterns = spins(n_patterns, n_units, seed)
        model = HopfieldNetwork().fit(patterns)
        assert_allclose(
            model.weights_, reference.HopfieldNetwork().fit(patterns).weights_, atol=1e-10
        )
        assert_array_equal(model.recall(patterns), patterns)


def test_the_default_is_dense_where_the_pseudo_inverse_would_leave_a_unit_no_field():
    patterns = spins(14, 100)
    patterns[1] = patterns[0] * np.where(np.arange(100), 1, -1)
    model = HopfieldNetwork().fit(patterns)
    assert model.rule_ == "dense"
    with pytest.raises(AttributeError, match="pseudo_inverse"):
        _ = model.weights_


@pytest.mark.parametrize("n_units", [5, 40, 64, 130])
def test_the_default_is_hebbs_rule_just_where_that_holds_the_patterns(n_units):
    rules = set()
    for seed in range(40):
        patterns = spins(1 + seed * (n_units + 20) // 200, n_units, seed)
        patterns = patterns.repeat(1 + np.arange(len(patterns)) % (1 + seed % 2), axis=0)
        model, hebb = HopfieldNetwork().fit(patterns), HopfieldNetwork("hebb").fit(patterns)
        is_held = (hebb.recall(patterns) == patterns).all()
        assert (model.rule_ == "hebb") == is_held
        if is_held:
            assert_array_equal(model.weights_, hebb.weights_)
        assert_array_equal(model.patterns_, patterns)
        rules.add(model.rule_)
    assert "hebb" in rules
    assert len(rules) > 1


@pytest.mark.parametrize("update", ["asynchronous", "synchronous"])
def test_the_default_holds_more_patterns_than_units(update):
    patterns = spins(300, 9)  # with many copies, and many one bit apart
    assert_array_equal(HopfieldNetwork(update=update).fit(patterns).recall(patterns), patterns)


def test_the_default_passes_over_weights_that_cancel():
    patterns = hadamard(32)
    probes = patterns * (1 - 2 * np.eye(32, dtype=int))
    assert_array_equal(HopfieldNetwork().fit(patterns).recall(probes), patterns)


def test_a_stream_changes_its_rule_as_one_fit_would():
    distinct, stream, rules = spins(2, 80), HopfieldNetwork(), []
    patterns, probes = distinct[[0, 1, *[0] * 30, *[1] * 30]], spins(20, 80, seed=1)
    patterns[:, :40] = 1  # so that the copies of one pattern draw in the other
    for stop, pattern in enumerate(patterns, 1):
        whole = HopfieldNetwork().fit(patterns[:stop])
        rules.append(stream.partial_fit([pattern]).rule_)
        assert_allclose(stream.energy(probes), whole.energy(probes), atol=1e-10)
        assert_array_equal(stream.recall(patterns[:stop]), patterns[:stop])
    assert (rules[1], rules[31], rules[-1]) == ("hebb", "pseudo_inverse", "hebb")


def test_a_stream_that_is_saved_and_loaded_passes_through_all_three_rules(tmp_path):
    patterns, stream, rules = spins(30, 100), HopfieldNetwork(), []
    probes = noisy(patterns, 0.1)
    for stop, pattern in enumerate(patterns, 1):
        save(stream.partial_fit([pattern]), tmp_path / "memory.npz")
        stream, whole = load(tmp_path / "memory.npz"), HopfieldNetwork().fit(patterns[:stop])
        assert stream.rule_ == whole.rule_
        assert_array_equal(stream.recall(probes), whole.recall(probes))
        rules.append(stream.rule_)
    assert list(dict.fromkeys(rules)) == ["hebb", "pseudo_inverse", "dense"]
