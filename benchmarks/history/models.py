from pathlib import Path

from benchmarks.cases import BY_NAME, CASES, OURS

MOST_ROWS = 8000

# One case for each model: the first in the table.
_BY_MODEL = {case.model_name: case for case in reversed(CASES)}


def _make(case):
    try:
        return case.make(OURS)
    except (AttributeError, ImportError) as error:  # asv skips what an older commit doesn't have
        raise NotImplementedError from error


class _OnEachCase:
    params = list(BY_NAME)
    param_names = ["case"]
    timeout = 300
    number, repeat, rounds = 1, (3, 10, 3.0), 2

    def setup(self, name):
        self.case = BY_NAME[name]
        self.data = self.case.data.stand_in(MOST_ROWS).load()
        self.model = _make(self.case)
        self.case.use(self.model.fit(self.data.X, self.data.y), self.data.X_test)


class Fit(_OnEachCase):
    def time_fit(self, name):
        self.model.fit(self.data.X, self.data.y)

    def peakmem_fit(self, name):
        self.model.fit(self.data.X, self.data.y)


class Predict(_OnEachCase):
    def time_predict(self, name):
        self.case.use(self.model, self.data.X_test)

    def track_error(self, name):
        """The error and not the accuracy, since asv takes a rise for a regression."""
        error = self.case.error(self.case.use(self.model, self.data.X_test), self.data.y_test)
        return float("nan") if error is None else error  # which asv shows as not applicable

    track_error.unit = "error"


class ColdCompile:
    """The first fit and predict, in a new process with an empty cache."""

    params = sorted(_BY_MODEL)
    param_names = ["model"]
    timeout = 300
    number, repeat, rounds = 1, 1, 1

    def setup(self, model):
        _make(_BY_MODEL[model])

    def timeraw_first_fit(self, model):
        setup = f"""
            import os, sys, tempfile
            cache = tempfile.TemporaryDirectory()
            os.environ["NUMBA_CACHE_DIR"] = cache.name
            sys.path.append({str(Path(__file__).parents[2])!r})
            from benchmarks.cases import BY_NAME, OURS
            case = BY_NAME[{_BY_MODEL[model].name!r}]
            model, (X, y, X_test, _) = case.make(OURS), case.data.stand_in(2000).load()
        """
        return "case.use(model.fit(X, y), X_test)", setup
