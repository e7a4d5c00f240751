from benchmarks.cases import CASES, OURS

MOST_ROWS = 8000

_BY_NAME = {case.name: case for case in CASES}
# One case for each model: the first in the table.
_BY_MODEL = {case.ours.path.partition(":")[2]: case for case in reversed(CASES)}


def _make(case):
    try:
        return case.make(OURS)
    except AttributeError as error:  # asv skips what an older commit doesn't have
        raise NotImplementedError from error


class _OnEachCase:
    params = list(_BY_NAME)
    param_names = ["case"]
    timeout = 300
    number, repeat, rounds = 1, (3, 10, 3.0), 2

    def setup(self, name):
        case = _BY_NAME[name]
        self.data = case.data.stand_in(MOST_ROWS).load()
        self.model = _make(case)
        self.model.fit(self.data.X, self.data.y).predict(self.data.X_test)


class Fit(_OnEachCase):
    def time_fit(self, name):
        self.model.fit(self.data.X, self.data.y)

    def peakmem_fit(self, name):
        self.model.fit(self.data.X, self.data.y)


class Predict(_OnEachCase):
    def time_predict(self, name):
        self.model.predict(self.data.X_test)

    def track_error(self, name):
        """One minus the accuracy, since asv takes a rise for a regression."""
        return 100 * (1 - self.model.score(self.data.X_test, self.data.y_test))

    track_error.unit = "percent"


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
            import os, tempfile
            cache = tempfile.TemporaryDirectory()
            os.environ["NUMBA_CACHE_DIR"] = cache.name
            import fastclf
            from sklearn.datasets import load_digits
            X, y = load_digits(return_X_y=True)
            model = fastclf.{model}(**{_BY_MODEL[model].parameters!r})
        """
        return "model.fit(X / 16, y).predict(X / 16)", setup
