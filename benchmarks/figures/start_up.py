import tempfile
from pathlib import Path

from ..cases import BY_MODEL
from ..measures import header, row
from ..start_up import IMPORTS, first_load_seconds, first_use_seconds, import_seconds


def imports():
    yield header("Statement", "Time beyond the dependencies")
    for statement in IMPORTS:
        yield row(f"`{statement}`", f"{import_seconds(statement):.2f} s")


def start_up():
    yield header("Model", "`fit`, empty cache", "`fit`, next process", "`load`, empty cache")
    for model in sorted(BY_MODEL):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.npz")
            cold, warm = first_use_seconds(model, path)
            loading = first_load_seconds(model, path)
        yield row(f"`{model}`", f"{cold:.1f} s", f"{warm:.2f} s", f"{loading:.1f} s")


FIGURES = imports, start_up
