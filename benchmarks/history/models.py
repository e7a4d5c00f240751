import fastclf
from benchmarks.case import OURS
from benchmarks.cases import BY_NAME

MOST_ROWS = 8000

# asv forks a process for each figure, which would otherwise import its family again.
for public_name in fastclf.__all__:
    getattr(fastclf, public_name)


def make(case):
    try:
        return case.make(OURS)
    except (AttributeError, ImportError) as error:  # asv skips what an older commit doesn't have
        raise NotImplementedError from error


class _OnEachCase:
    params = list(BY_NAME)
    param_names = ["case"]
    timeout = 300
    number, repeat, rounds = 1, (3, 10, 0.5), 1

    def setup(self, name):
        self.case = BY_NAME[name]
        self.data = self.case.data.stand_in(MOST_ROWS).load()
        self.model = make(self.case)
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
