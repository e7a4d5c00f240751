"""The files of the kernel cache, and their folders.

Each file is named by all that decides its content, so there is no index for processes to race on.
A file holds a kernel's build, or a hash of sources, or says that a level was precompiled.
"""

import contextlib
import functools
import hashlib
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import llvmlite.binding
import numba
import numpy as np
from numba.core import config
from numba.misc.appdirs import AppDirs

from .files import atomic_write
from .levels import Level
from .sources import Sources, digest, of_library

_IN_PACKAGE = Path(__file__).parents[1] / "__pycache__" / "kernels"
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_only_folder: Path | None = None


class Entry(NamedTuple):
    """One file."""

    name: str
    sources: str  # a hash, whose change makes it stale
    variant: str

    @classmethod
    def of(cls, name: str, sources: str, *options: object) -> "Entry":
        versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
        settings = config.BOUNDSCHECK, int(config.OPT), config.DEBUGINFO_DEFAULT, config.USING_SVML
        key = options, llvmlite.binding.get_process_triple(), versions, settings
        return cls(name, sources, digest([repr(key).encode()]))

    def read(self, folders: Iterable[Path]) -> bytes | None:
        """Return the content from the first folder that has it whole."""
        for folder in folders:
            with contextlib.suppress(OSError):
                content = (folder / "-".join(self)).read_bytes()
                checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if hashlib.sha256(payload).digest() == checksum:
                    return payload
        return None

    def write(self, payload: bytes) -> None:
        """Write to the first folder that allows it, if any."""
        for folder in own_folders():
            with contextlib.suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                with atomic_write(folder / "-".join(self)) as file:
                    file.write(hashlib.sha256(payload).digest() + payload)
                # Other folders may serve other installations, whose entries are not stale.
                if folder == _IN_PACKAGE:
                    self._remove_stale_entries(folder)
                return

    def _remove_stale_entries(self, folder: Path) -> None:
        for path in folder.glob(f"{self.name}-*"):
            if self.sources not in path.name:
                with contextlib.suppress(OSError):
                    path.unlink()


# A marker's name takes all sources to find, which a folder without this file spares.
_ANY_MARKER = Entry("has", "precompiled", "levels")


def use_only(folder: Path) -> None:
    """Ignore all other folders, so that this one gets whatever the process needs."""
    global _only_folder
    _only_folder = folder


def own_folders() -> list[Path]:
    """Where new entries go."""
    if config.CACHE_DIR and not _only_folder:
        return [Path(config.CACHE_DIR) / "fastclf"]
    return _default_folders()


def searched_folders(level: Level) -> list[Path]:
    """Where builds are looked for. `NUMBA_CACHE_DIR` hides all others but the precompiled."""
    return [*own_folders(), *_precompiled_folders(level)]


def _default_folders() -> list[Path]:
    if _only_folder:
        return [_only_folder]
    return [_IN_PACKAGE, Path(AppDirs("fastclf", appauthor=False).user_cache_dir)]


def _all_folders() -> list[Path]:
    return list(dict.fromkeys([*own_folders(), *_default_folders()]))


@functools.cache
def hash_of(code: Sources) -> str:
    """Hash the syntax. That is too slow for each process, so it is kept by a hash of the bytes."""
    entry = Entry.of(f"sources.{code.package}", code.hash_bytes())
    if not (known := entry.read(_all_folders())):
        entry.write(known := code.hash_syntax().encode())
    return known.decode()


def is_precompiled(level: Level) -> bool:
    return bool(_precompiled_folders(level))


def mark_precompiled(level: Level) -> None:
    _ANY_MARKER.write(b"")
    _marker(level).write(b"")


def _marker(level: Level) -> Entry:
    return Entry.of("precompiled", hash_of(of_library()), level)


@functools.cache
def _precompiled_folders(level: Level) -> list[Path]:
    def has(entry: Entry, folder: Path) -> bool:
        return entry.read([folder]) is not None

    return [own for own in _all_folders() if has(_ANY_MARKER, own) and has(_marker(level), own)]
