from benchmarks.searches import SEARCHES

MOST_ROWS = 2000


class GridSearch:
    params = ["svc-adult", "logistic-covtype", "knn-fashion"]
    param_names = ["case"]
    timeout = 300
    number, repeat, rounds = 1, (3, 10, 0.5), 1

    def setup(self, name):
        self.data = SEARCHES[name].data.stand_in(MOST_ROWS).load()
        try:
            self.search = SEARCHES[name].ours(self.data.X)
        except AttributeError as error:  # asv skips what an older commit doesn't have
            raise NotImplementedError from error
        self.search.fit(self.data.X, self.data.y)

    def time_search(self, name):
        self.search.fit(self.data.X, self.data.y)

    def peakmem_search(self, name):
        self.search.fit(self.data.X, self.data.y)
