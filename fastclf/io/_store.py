"""`save` and `load`."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from sklearn.base import BaseEstimator

from .._base import constraints
from .._version import __version__
from ._archive import Archive, write
from ._estimator import decode_estimator, encode_estimator
from ._layouts import LAYOUTS
from ._migrations import FORMAT
from ._skops import ForeignPartError
from ._trust import name_of
from ._values import Decoder, Encoder

_FIRST_ALIGNED_FORMAT = 3


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Store a model, fitted or not, in a file that every later release can `load`.

    Parameters
    ----------
    model : estimator
        One of fastclf's classes, but no subclass of it. With the extra `fastclf[skops]`, also a
        pipeline, a search or any other estimator around them.
    path : str or path-like
        The file, an `.npz` under exactly this name. If saving fails, an earlier one stays whole.

    Raises
    ------
    ValueError
        If something in the model could not be loaded again, such as a lambda.
    """
    if not isinstance(model, BaseEstimator):
        raise TypeError(f"save takes an estimator and then a path, not a {type(model).__name__}.")
    header, encoder = {"library": "fastclf", "format": FORMAT, "release": __version__}, Encoder()
    if type(model) in LAYOUTS:
        header |= encode_estimator(model, encoder)
    else:
        header["composite"] = encoder.with_skops(model, f"This {type(model).__name__}")
    write(Path(path), header, encoder.arrays)


def load(
    path: str | os.PathLike[str],
    *,
    mmap_mode: Literal["r"] | None = None,
    trusted: Iterable[Any] = (),
) -> Any:
    """Return the estimator that `save` stored. No code from the file is run.

    Parameters
    ----------
    path : str or path-like
        A file from `save`, of this release or of any earlier one.
    mmap_mode : "r" or None, default=None
        With "r", the model's arrays are views of the file, which processes share and never change.
    trusted : list of classes, functions or their full names, default=()
        Those of your own that a pipeline holds. The file may import and call them.

    Returns
    -------
    estimator
        The model, with its parameters and its fitted attributes.

    Raises
    ------
    ValueError
        If the file is damaged, truncated or of a newer format, or names what is not trusted.
    """
    constraints.require(mmap_mode, constraints.one_of("r") | constraints.NONE, "mmap_mode", "load")
    names = _names_of(trusted)
    with Path(path).open("rb") as file:
        archive, header = _opened(file, path, is_mapped=mmap_mode is not None)
        if mmap_mode is None or header["format"] < _FIRST_ALIGNED_FORMAT:
            archive.require_room()
        decoder = Decoder(archive, header["format"], names)
        try:
            if "composite" in header:
                return decoder(header["composite"])
            return decode_estimator(header, decoder)
        except ModuleNotFoundError:
            raise
        except ForeignPartError as error:
            raise ValueError(f"{path} is not loaded: {error}") from error.__cause__
        except Exception as error:
            raise ValueError(f"{path} is damaged: {type(error).__name__}: {error}") from error


def _opened(file: Any, path: Any, *, is_mapped: bool) -> tuple[Archive, dict[str, Any]]:
    """Return the archive and its header, if the file is ours and of a format that we know."""
    is_zip = file.read(4) in (b"PK\3\4"[:n] for n in range(5))
    try:
        archive = Archive(file, is_mapped=is_mapped)
        header = archive.header()
        version = header["format"]
        if header["library"] != "fastclf" or type(version) is not int or version < 1:
            raise ValueError("its header is not fastclf's")
    except Exception as error:  # the parsers of zip, .npy and JSON raise a dozen classes
        fault = "is truncated or damaged" if is_zip else "is damaged"
        raise ValueError(f"{path} {fault}, or is not from fastclf.save: {error}") from error
    if version > FORMAT:
        raise ValueError(
            f"{path} has the newer format {version}, from release {header.get('release')}. "
            f"This one, {__version__}, reads up to format {FORMAT}. Upgrade fastclf."
        )
    return archive, header


def _names_of(trusted: Any) -> set[str]:
    if isinstance(trusted, Iterable) and not isinstance(trusted, str):
        trusted = list(trusted)
        if all(isinstance(own, str) or hasattr(own, "__name__") for own in trusted):
            return {own if isinstance(own, str) else name_of(own) for own in trusted}
    raise TypeError(
        f"trusted must be a list of classes, functions or their names, not {trusted!r}."
    )
