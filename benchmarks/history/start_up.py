import contextlib

from benchmarks.cases import BY_MODEL
from benchmarks.start_up import IMPORTS, first_use_seconds, import_seconds

from .models import make


def track_import(statement):
    return import_seconds(statement)


track_import.params, track_import.unit, track_import.timeout = IMPORTS, "seconds", 300


class FirstUse:
    params = sorted(BY_MODEL)
    param_names = ["model"]
    timeout, unit = 1800, "seconds"

    def setup_cache(self):
        times = {}
        for model, case in BY_MODEL.items():
            with contextlib.suppress(NotImplementedError):
                make(case)
                times[model] = first_use_seconds(model)
        return times

    def setup(self, times, model):
        if model not in times:
            raise NotImplementedError

    def track_empty_cache(self, times, model):
        return times[model][0]

    def track_next_process(self, times, model):
        return times[model][1]
