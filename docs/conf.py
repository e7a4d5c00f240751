"""Sphinx's settings."""

from sphinx.application import Sphinx

from fastclf._models import MODELS

project = html_title = "fastclf"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
default_role = "literal"
napoleon_use_ivar = True
autodoc_typehints = "none"
autodoc_default_options = {
    "members": True,
    # scikit-learn's own docstrings refer to pages of its manual.
    "inherited-members": (
        "BaseEstimator,BaseSearchCV,ClassifierMixin,TransformerMixin,_SetOutputMixin"
    ),
    "exclude-members": "get_metadata_routing,"
    + ",".join(
        f"set_{method}_request"
        for method in (
            "fit",
            "partial_fit",
            "predict",
            "predict_proba",
            "score",
            "transform",
            "inverse_transform",
        )
    ),
}


def _list_model_pages(app: object, page: str, source: list[str]) -> None:
    if page == "index":
        pages = dict.fromkeys(model.page for model in MODELS)
        source[0] = source[0].replace("{model_pages}", "\n".join(pages))


def setup(app: Sphinx) -> None:
    app.connect("source-read", _list_model_pages)
