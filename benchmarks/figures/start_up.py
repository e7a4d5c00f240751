from ..cases import BY_MODEL
from ..measures import header, row
from ..start_up import IMPORTS, first_use_seconds, import_seconds


def imports():
    yield header("Statement", "Time beyond the dependencies")
    for statement in IMPORTS:
        yield row(f"`{statement}`", f"{import_seconds(statement):.2f} s")


def start_up():
    yield header("Model", "Empty cache", "Next process")
    for model in sorted(BY_MODEL):
        cold, warm = first_use_seconds(model)
        yield row(f"`{model}`", f"{cold:.1f} s", f"{warm:.2f} s")


FIGURES = imports, start_up
