"""Our grid search, and scikit-learn's on all cores. Pick cases with `-k`."""

from dataclasses import replace

import numpy as np
import pytest

from ..datasets import UnavailableError
from ..searches import MARGIN, SEARCHES, USUAL_SEARCHES

QUICK_ROWS, QUICK_COLUMNS = 300, 200

pytestmark = [
    pytest.mark.filterwarnings("ignore"),
    pytest.mark.skipif("config.getoption('cases')", reason="--cases names those of the models"),
]

_scores = {}  # for each case, those of the contender that ran first


@pytest.mark.parametrize("contender", ["ours", "plain"])
@pytest.mark.parametrize("name", USUAL_SEARCHES)
def test_search(benchmark, pytestconfig, name, contender):
    case, is_quick = SEARCHES[name], pytestconfig.getoption("quick")
    small = replace(case.data, n_columns=min(case.data.n_columns, QUICK_COLUMNS))
    try:
        X, y, _, _ = (small.stand_in(QUICK_ROWS) if is_quick else case.data).load()
    except UnavailableError as reason:
        pytest.skip(str(reason))
    search = case.ours(X) if contender == "ours" else case.plain(X, 1 if is_quick else -1)
    benchmark.group = f"search {name}"
    benchmark.pedantic(search.fit, (X, y), warmup_rounds=0 if is_quick else 1)
    scores = search.cv_results_["mean_test_score"]
    margin = MARGIN + is_quick * 2 / QUICK_ROWS  # since there one row counts for more than that
    np.testing.assert_allclose(scores, _scores.setdefault(name, scores), rtol=0, atol=margin)
