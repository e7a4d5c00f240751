from ..start_up import BY_MODEL, first_use_seconds, import_seconds
from .measures import header, row


def start_up():
    yield f"Importing takes {import_seconds():.2f} s beyond the dependencies.\n"
    yield header("Model", "Empty cache", "Next process")
    for model in sorted(BY_MODEL):
        cold, warm = first_use_seconds(model)
        yield row(f"`{model}`", f"{cold:.1f} s", f"{warm:.2f} s")


FIGURES = (start_up,)
