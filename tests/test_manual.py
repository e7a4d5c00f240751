"""The README and the docs: their examples, and a page for every model."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fastclf._models import MODELS

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"```python\n(.*?)```", re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = {page.name: EXAMPLE.findall(page.read_text(encoding="utf-8")) for page in PAGES}


def like_adult(name, *, version, as_frame, return_X_y):
    """Stand in for the download, with a few generated rows that have its kinds of columns."""
    assert (name, version, as_frame, return_X_y) == ("adult", 2, True, True)
    random, n_rows = np.random.default_rng(0), 1600
    age, hours = random.integers(17, 90, (2, n_rows))
    work = pd.Categorical(random.choice(["Private", "State-gov", None], n_rows))
    is_rich = age + hours + 30 * (work == "Private") + random.normal(0, 8, n_rows) > 140
    frame = pd.DataFrame({"age": age, "workclass": work, "hours-per-week": hours})
    return frame, pd.Series(np.where(is_rich, ">50K", "<=50K"), dtype="category")


def promised_by(code):
    return re.findall(r"print\(.*\)  # (.*)", code)


# The scripts of deploying.md need processes of their own, which test_deploying.py gives them.
@pytest.mark.parametrize(
    "page", [own for own in EXAMPLES if EXAMPLES[own] and own != "deploying.md"]
)
def test_examples_print_what_their_comments_say(page, capsys, monkeypatch):
    monkeypatch.setattr("sklearn.datasets.fetch_openml", like_adult)
    code = "\n".join(EXAMPLES[page])
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == promised_by(code)


@pytest.mark.parametrize("entry", MODELS, ids=lambda entry: entry.name)
def test_each_model_is_on_its_page_and_the_readme_links_to_that(entry):
    assert entry.name in (ROOT / f"docs/{entry.page}.md").read_text(encoding="utf-8")
    assert f"(docs/{entry.page}.md)" in PAGES[0].read_text(encoding="utf-8")
