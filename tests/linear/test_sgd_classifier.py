import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning

from fastclf import SGDClassifier, load, save
from fastclf.linear import _sgd_units
from fastclf.reference import sgd as reference

from ..marks import needs_mirrored_scikit_learn
from ..samples import clusters

WITH_ZEROS, Y = clusters(150, 7, 3)
# A zero puts off its weight's L1 penalty, which L2 decay then misses for those steps.
X = WITH_ZEROS / WITH_ZEROS.std() + 0.01
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, len(Y))
LOSSES = ["hinge", "log_loss", "modified_huber", "squared_hinge", "perceptron", "squared_error"]
LOSSES += ["huber", "epsilon_insensitive", "squared_epsilon_insensitive"]
IN_ORDER = {"max_iter": 4, "tol": None, "shuffle": False}
SHUFFLED = {"max_iter": 3, "tol": None, "random_state": 1}


def assert_same(ours, theirs, tolerance=1e-8):
    assert_allclose(ours.coef_, theirs.coef_, tolerance, tolerance)
    assert_allclose(ours.intercept_, theirs.intercept_, tolerance, tolerance)


def both(table, labels, sample_weight=None, **options):
    return [
        cls(**(IN_ORDER | options)).fit(table, labels, sample_weight=sample_weight)
        for cls in (SGDClassifier, linear_model.SGDClassifier)
    ]


def words():
    table = sparse.random_array((200, 300), density=0.03, format="csr", rng=0)
    return table, (table @ np.random.default_rng(0).normal(size=(300, 4))).argmax(axis=1)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("penalty", [None, "l2", "l1", "elasticnet"])
@pytest.mark.parametrize("schedule", ["constant", "invscaling"])
def test_each_loss_and_penalty_is_scikit_learns(loss, penalty, schedule):
    options = {"loss": loss, "penalty": penalty, "learning_rate": schedule, "epsilon": 0.3}
    assert_same(*both(X, Y, WEIGHTS, alpha=0.02, class_weight={1: 2}, **options))


@pytest.mark.parametrize(("penalty", "tolerance"), [("l1", 1e-8), ("elasticnet", 1e-3)])
def test_the_l1_penalty_catches_up_on_zeros(penalty, tolerance):
    options = {"loss": "log_loss", "learning_rate": "constant", "alpha": 0.05, "l1_ratio": 0.8}
    ours = SGDClassifier(penalty=penalty, **options, **IN_ORDER).fit(
        sparse.csr_array(WITH_ZEROS), Y
    )
    assert_same(ours, both(WITH_ZEROS, Y, penalty=penalty, **options)[1], tolerance)
    assert (ours.coef_ == 0).any()


@needs_mirrored_scikit_learn
@pytest.mark.parametrize("schedule", ["optimal", "pa1", "pa2"])
@pytest.mark.parametrize("average", [False, True, 200, 10**6])
@pytest.mark.parametrize("labels", [Y, Y == 1], ids=["three", "two"])
def test_schedules_and_averages_are_scikit_learns(schedule, average, labels):
    options = {"learning_rate": schedule, "average": average, "class_weight": "balanced"}
    ours, theirs = both(X, labels, eta0=0.1, **options)
    assert_same(ours, theirs, 1e-7)
    assert ours.t_ == theirs.t_


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("schedule", ["constant", "adaptive"])
def test_it_slows_and_stops_where_scikit_learn_does(loss, schedule):
    options = {"loss": loss, "learning_rate": schedule, "penalty": None}
    ours, theirs = both(X, Y, WEIGHTS, tol=1e-3, max_iter=999, n_iter_no_change=3, **options)
    assert ours.n_iter_ == theirs.n_iter_
    assert_same(ours, theirs)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("options", [{"average": 170}, {"l1_ratio": 0.4}], ids=str)
def test_shuffled_steps_are_the_references(loss, options):
    options = {"l1_ratio": 0, "loss": loss, "alpha": 0.02, "learning_rate": "invscaling"} | options
    ours = SGDClassifier(penalty="elasticnet", **options, **SHUFFLED).fit(X, Y)
    theirs = reference.SGDClassifier(**options, **SHUFFLED).fit(X, Y)
    assert_same(ours, theirs)
    assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("average", [0, 500])
def test_float32_drafts_take_the_steps_of_float64(average):
    table, labels = clusters(400, _sgd_units._WORTH_DRAFTS // 7 + 9, 7, spread=0.1)
    table = table.astype(np.float32)
    ours = SGDClassifier(average=average or False, **SHUFFLED).fit(table, labels)
    theirs = reference.SGDClassifier(average=average, **SHUFFLED).fit(table.astype(float), labels)
    assert_same(ours, theirs, 1e-7)


def test_a_draft_that_rounds_onto_the_margin_is_scored_again():
    coef = np.zeros(_sgd_units._WORTH_DRAFTS)
    coef[0], table = 1 + 1e-10, np.zeros((2, len(coef)), np.float32)
    table[:, 0] = 1, -1
    model = SGDClassifier(penalty=None, **IN_ORDER).fit(table, [1, 0], coef_init=coef)
    assert_array_equal(model.coef_[0], coef)


@pytest.mark.parametrize("average", [False, 300])
def test_rows_of_few_values_slow_the_intercept_in_either_form(average):
    table, labels = words()
    ours, theirs = both(table, labels, average=average)
    assert_same(ours, theirs, 1e-7)
    assert_same(SGDClassifier(average=average, **IN_ORDER).fit(table.toarray(), labels), ours)


@pytest.mark.parametrize("n_classes", [2, 3, 7, 11])
@pytest.mark.parametrize("average", [0, 1])
@pytest.mark.parametrize("eta0", [1.7, 9], ids=["shrinks", "zeroes"])
def test_decay_that_would_underflow_the_scale(n_classes, average, eta0):
    labels = np.arange(len(Y)) % n_classes
    options = {"alpha": 0.3, "learning_rate": "constant", "eta0": eta0, **SHUFFLED}
    ours = SGDClassifier(average=bool(average), **options).fit(X, labels)
    assert_same(ours, reference.SGDClassifier(average=average, **options).fit(X, labels))


@pytest.mark.parametrize("schedule", ["optimal", "adaptive"])
def test_the_width_of_a_task_leaves_the_weights_as_they_are(monkeypatch, schedule):
    table, labels, models = words()[0], np.arange(200) % 20, []
    for n_threads in 1, 3:  # whose tasks have 16 units, and 8
        monkeypatch.setattr(_sgd_units, "concurrent_threads", lambda _, n=n_threads: n)
        model = SGDClassifier(alpha=0.1, learning_rate=schedule, eta0=2, random_state=0)
        models.append(model.fit(table, labels))
    assert_same(*models, 0)


@pytest.mark.parametrize("average", [False, 77])
def test_an_epoch_in_many_slices_keeps_the_time(monkeypatch, average):
    model = SGDClassifier(average=average, **SHUFFLED)
    expected, slices = model.fit(X, Y).coef_, _sgd_units.slices
    monkeypatch.setattr(_sgd_units, "slices", lambda n, work, most: slices(n, most=16))
    assert_allclose(model.fit(X, Y).coef_, expected, 1e-9)


@pytest.mark.parametrize("average", [False, 70])
def test_a_stream_goes_on_with_the_schedule(average):
    ours, theirs = SGDClassifier(shuffle=False, average=average), both(X, Y, average=average)[1]
    for rows in 4 * np.array_split(np.arange(len(Y)), 7):
        ours.partial_fit(X[rows], Y[rows], classes=[0, 1, 2])
    assert_same(ours, theirs, 1e-7)


@pytest.mark.parametrize("loss", ["log_loss", "modified_huber"])
@pytest.mark.parametrize("labels", [Y, Y == 1], ids=["three", "two"])
def test_probabilities_are_scikit_learns(loss, labels):
    ours, theirs = both(X, labels, loss=loss, learning_rate="constant")
    assert_allclose(ours.predict_proba(3 * X), theirs.predict_proba(3 * X), atol=1e-8)


def test_a_row_that_no_unit_claims_is_shared_by_the_classes_so_far():
    model = SGDClassifier("modified_huber", random_state=0).partial_fit(X, Y, classes=range(4))
    model.intercept_[:] = -1e9
    assert_allclose(model.predict_proba(X[:1]), [[1 / 3, 1 / 3, 1 / 3, 0]])
    assert not hasattr(SGDClassifier(), "predict_proba")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 0}, "divides by alpha"),
        ({"learning_rate": "pa1", "loss": "huber"}, "needs loss='hinge'"),
        ({"penalty": "elasticnet", "l1_ratio": None}, "a number for l1_ratio"),
    ],
)
def test_parameters_that_conflict_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        SGDClassifier(**options).fit(X, Y)


def test_divergence_is_refused_with_its_cure():
    with pytest.raises(ValueError, match=r"diverged\. Scale the columns"):
        SGDClassifier(random_state=0, standardize=False).fit(X * 1e300, Y)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("loss", [loss for loss in LOSSES if loss.startswith("squared")])
def test_a_squared_loss_that_diverges_to_finite_weights_warns(loss, method):
    model, labels = SGDClassifier(loss, random_state=0), np.arange(len(Y)) % 2
    with pytest.warns(ConvergenceWarning, match="diverged") as caught:
        getattr(model, method)(X, labels, **({} if method == "fit" else {"classes": [0, 1]}))
    assert caught[0].filename == __file__


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("loss", ["hinge", "log_loss"])
def test_raw_columns_and_sorted_labels_are_learned_by_default(form, loss):
    table, labels = load_wine(return_X_y=True)
    assert SGDClassifier(loss, random_state=0).fit(form(table), labels).score(table, labels) > 0.97


def test_raw_columns_can_be_left_as_they_are():
    table, labels = load_wine(return_X_y=True)
    ours = SGDClassifier(standardize=False, **IN_ORDER).fit(table, labels)
    assert_same(ours, linear_model.SGDClassifier(**IN_ORDER).fit(table, labels))
    assert_same(*both(table, labels, learning_rate="constant"))


@pytest.mark.parametrize("average", [False, 40])
@pytest.mark.parametrize("n_batches", [3, 178])
def test_a_stream_of_raw_columns_goes_on_from_its_file(tmp_path, average, n_batches):
    table, labels = load_wine(return_X_y=True)
    batches = 3 * np.array_split(np.random.default_rng(0).permutation(178), n_batches)
    model = SGDClassifier(average=average, random_state=0)
    for rows in batches[:2]:
        model.partial_fit(table[rows], labels[rows], classes=range(3))
    save(model, tmp_path / "model.npz")
    loaded = load(tmp_path / "model.npz")
    for rows in batches[2:]:
        for own in model, loaded:
            own.partial_fit(table[rows], labels[rows])
    assert_same(loaded, model, 0)
    assert model.score(table, labels) > 0.9


def test_an_average_goes_on_from_fit():
    model = SGDClassifier(average=True, **(IN_ORDER | {"max_iter": 3})).fit(X, Y)
    assert_same(model.partial_fit(X, Y), both(X, Y, average=True)[1], 1e-7)


@pytest.mark.parametrize(
    ("batches", "expected"),
    [
        ([(1, 3)] * 63 + [(1, 0)] + [(1, 3)], 0.01),
        ([(64, 0), (500, 3)], 0.01),
        ([(64, 3), (500, 100)], 1),
    ],
    ids=["an empty row", "an empty batch", "a sparse batch"],
)
def test_no_one_batch_sets_the_intercepts_rate_for_good(batches, expected):
    model = SGDClassifier(learning_rate="constant", eta0=1e-9)
    for n_rows, n_values in batches:
        before = getattr(model, "intercept_", 0)
        table = np.tile(np.arange(100) < n_values, (n_rows, 1))
        model.partial_fit(table, np.ones(n_rows, int), classes=[0, 1])
    assert_allclose(model.intercept_ - before, expected * 1e-9 * n_rows)


def test_rare_flags_leave_the_intercept_its_rate():
    random = np.random.default_rng(0)
    table, labels = (random.random((2000, 4)) < 0.03).astype(float), random.random(2000) < 0.1
    ours, theirs = both(table, labels, loss="log_loss", learning_rate="constant")
    assert_same(ours, theirs)
    assert ours.predict_proba(table)[:, 1].mean() == pytest.approx(0.1, abs=0.03)
