"""Everyday pipelines and searches, and the frame that they take."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import model_selection as selection
from sklearn import preprocessing as pre
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfVectorizer
from sklearn.feature_selection import RFE, SelectKBest, mutual_info_classif
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline, make_pipeline, make_union

import fastclf as f

_random, _N = np.random.default_rng(0), 60
Y = np.arange(_N) % 3 == 0
FRAME = pd.DataFrame(
    {
        "age": np.where(_random.random(_N) < 0.1, np.nan, _random.normal(40 + 9 * Y, 8)),
        "$x$": _random.integers(0, 9, _N),
        "town": pd.Series(_random.choice(["007", "Köln", np.nan], _N), dtype=object),
        "plan": pd.Categorical(_random.choice(["a", "b", None], _N)),
        "code": pd.array(_random.choice(["x", "y", None], _N), "string"),
        "band": pd.cut(_random.random(_N), 2),
        "note": [" ".join(_random.choice(["late", "the", "fine", "nan", "€5"], 4)) for _ in Y],
    }
)
FRAME.loc[FRAME["town"] == "nan", "town"] = np.nan


def on_numbers(*steps):
    numbers = make_column_transformer((SimpleImputer(), ["age", "$x$"]))
    return make_pipeline(numbers, pre.StandardScaler(), *steps)


def with_text(model):
    gaps = SimpleImputer(missing_values=pd.NA, strategy="constant")
    columns = make_column_transformer(
        (SimpleImputer(add_indicator=True), make_column_selector(dtype_include=np.number)),
        (pre.OneHotEncoder(handle_unknown="ignore"), make_column_selector("town|plan|band")),
        (make_pipeline(gaps, pre.OrdinalEncoder()), pd.Index(["code"], object)),
        (TfidfVectorizer(max_features=3, stop_words=list(ENGLISH_STOP_WORDS)), "note"),
        (TfidfVectorizer(tokenizer=str.split, token_pattern=None, dtype=np.float32), "note"),
    )
    return Pipeline([("columns", columns), ("model", model)])


def searches(module):
    grid = [
        {"model": [f.GaussianNB(), f.LogisticRegression(C=3)]},
        {"model__class_weight": [None, {False: 1, True: 4}], "model__C": np.logspace(0, 1, 2)},
    ]
    scoring = {"f2": make_scorer(fbeta_score, beta=2), "auc": "roc_auc"}
    draws = {"C": stats.loguniform(0.1, 9), "max_iter": stats.randint(low=90, high=99)}
    folds = selection.StratifiedKFold(2, shuffle=True, random_state=0)
    pipeline = Pipeline([("numbers", on_numbers()), ("model", f.LogisticRegression())])
    return {
        "grid": module.GridSearchCV(pipeline, grid, scoring=scoring, refit="auc", cv=folds),
        "random": on_numbers(
            module.RandomizedSearchCV(f.LogisticRegression(), draws, n_iter=2, cv=2, random_state=0)
        ),
    }


_BOTH = [("bayes", f.GaussianNB()), ("linear", f.LogisticRegression())]
PIPELINES = {
    "text": with_text(f.LogisticRegression()),
    "frames": make_pipeline(
        make_column_transformer(
            (KNNImputer(), slice(0, 2)),
            (pre.OneHotEncoder(sparse_output=False), ["town"]),
            ("drop", ["plan", "code", "band", "note"]),
            remainder="passthrough",
        ),
        f.LinearDiscriminantAnalysis(),
        f.GaussianNB(),
    ).set_output(transform="pandas"),
    "columns": make_column_transformer((f.QuadraticFeatures(), ["$x$"])),
    "selection": on_numbers(
        make_union(PCA(), TruncatedSVD(1, random_state=0), pre.FunctionTransformer(np.tanh)),
        SelectKBest(k=4),
        SelectKBest(partial(mutual_info_classif, random_state=0), k=3),
        RFE(f.LogisticRegression(), n_features_to_select=2),
    ),
    "sigmoid": CalibratedClassifierCV(with_text(f.LogisticRegression()), cv=2),
    "isotonic": on_numbers(CalibratedClassifierCV(f.GaussianNB(), method="isotonic", cv=2)),
    "threshold": on_numbers(
        selection.TunedThresholdClassifierCV(f.GaussianNB(), cv=2, random_state=0)
    ),
    "voting": on_numbers(VotingClassifier(_BOTH, voting="soft")),
    "stacking": on_numbers(StackingClassifier(_BOTH, f.GaussianNB(), cv=2)),
    "bagging": on_numbers(
        OneVsRestClassifier(BaggingClassifier(f.GaussianNB(), 2, random_state=0))
    ),
    "splitter": on_numbers(
        f.LogisticRegressionCV(
            Cs=2, cv=selection.KFold(2), scoring=make_scorer(fbeta_score, beta=2)
        )
    ),
    "repeated": on_numbers(
        f.GridSearchCV(
            f.GaussianNB(),
            {"var_smoothing": [0.1]},
            cv=selection.RepeatedStratifiedKFold(n_splits=2, n_repeats=1, random_state=0),
        )
    ),
    "given-folds": on_numbers(
        selection.GridSearchCV(
            f.GaussianNB(), {"var_smoothing": [0.1]}, cv=list(selection.KFold(2).split(Y))
        )
    ),
    **searches(f),
    **{f"their-{name}": own for name, own in searches(selection).items()},
}
