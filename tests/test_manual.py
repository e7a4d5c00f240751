"""The demo, and the examples in the README and the docs."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"```python\n(.*?)```", re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = {page.name: EXAMPLE.findall(page.read_text(encoding="utf-8")) for page in PAGES}


def test_the_demo_says_when_it_compiles_and_gets_the_digits_right(run_python, tmp_path):
    code = "import runpy; runpy.run_module('fastclf', run_name='__main__')"
    cold, warm = (run_python(code, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert "compiling SVC" in cold
    assert "compiling" not in warm
    accuracies = [float(figure) for figure in re.findall(r"([\d.]+)%", warm)]
    assert len(accuracies) >= 4
    assert min(accuracies) > 90


@pytest.mark.parametrize("page", [page for page in EXAMPLES if EXAMPLES[page]])
def test_examples_print_what_their_comments_say(page, capsys):
    code = "\n".join(EXAMPLES[page])
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", code)
