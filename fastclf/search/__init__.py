"""Grid and randomised search, in which candidates share their work. See `_base.sharing`.

_classes   the two public classes
_search    their `fit`: from the arguments to tasks, and from the scores to the results
_plan      which candidates share a fit or a pipeline's earlier steps, and the tasks that follow
_running   those tasks in this process, within its memory, or on joblib's workers
_threads   the threads that run them, and how an error or Ctrl-C stops all
_trials    one task: fitting its groups, together or else one by one, and scoring each model
_folds     one fold's rows, before and behind a pipeline's earlier steps
_scoring   calling the scorer, and what a failure scores
_progress  the bar
"""

from ._classes import GridSearchCV, RandomizedSearchCV

__all__ = ["GridSearchCV", "RandomizedSearchCV"]
