"""The file: an uncompressed `.npz`, of which one member is a JSON header."""

import functools
import json
import math
import mmap
import os
import struct
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from .._base.memory import require_memory
from .._core.files import atomic_write
from .._core.jit import Array

_ALIGNMENT = 64  # to which `.npy` pads its own header
# What stands before a member: this, with the lengths of its name and its extra fields, and those.
_LOCAL_HEADER = struct.Struct("<26xHH")
_ZIP64_FIELD_BYTES = 20
_PADDING_FIELD, _PADDING_ID = struct.Struct("<HHH"), 0xD935  # the one that zipalign writes


def write(path: Path, header: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Write the file, with each array aligned. A failure leaves what was there."""
    members = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays}
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in members.items():
            member = _aligned_member(f"{name}.npy", archive.start_dir)
            with archive.open(member, "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, array, allow_pickle=False)


def _aligned_member(name: str, offset: int) -> zipfile.ZipInfo:
    end = offset + _LOCAL_HEADER.size + len(name) + _PADDING_FIELD.size + _ZIP64_FIELD_BYTES
    member, padding = zipfile.ZipInfo(name), bytes(-end % _ALIGNMENT)
    member.extra = _PADDING_FIELD.pack(_PADDING_ID, 2 + len(padding), _ALIGNMENT) + padding
    return member


def require_uncompressed(archive: zipfile.ZipFile) -> None:
    """Refuse members that could unpack to any size."""
    if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
        raise ValueError("it is compressed")


class Archive:
    """Reads the file. No array is allocated before the file has shown that it holds its bytes.

    If it `is_mapped`, arrays are views of a map of the file, which lasts as long as any of them.
    """

    def __init__(self, file: Any, *, is_mapped: bool = False) -> None:
        self._file, self._zip = file, zipfile.ZipFile(file)
        require_uncompressed(self._zip)
        self._unread = os.fstat(file.fileno()).st_size
        self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if is_mapped else None

    @functools.cached_property
    def _private_map(self) -> mmap.mmap:
        """A second map, whose changes reach neither the file nor the arrays of the first."""
        return mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_COPY)

    def require_room(self) -> None:
        require_memory(self._unread, "The stored model", "Load it on a larger machine.")

    def header(self) -> Any:
        return json.loads(self.array("header").tobytes())

    def array(self, name: str, *, copy_on_write: bool = False) -> Array:
        """Return a member. A mapped one is read-only, unless it is to `copy_on_write`."""
        member = self._zip.getinfo(f"{name}.npy")
        with self._zip.open(member) as stream:
            if np.lib.format.read_magic(stream) != (1, 0):
                raise ValueError(f"{name} is not in version 1.0 of the .npy format")
            shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(stream)
            n_bytes = math.prod(shape) * dtype.itemsize
            self._unread -= member.file_size
            if (
                n_bytes != member.file_size - stream.tell()
                or self._unread < 0
                or not dtype.itemsize
            ):
                raise ValueError(
                    f"{name} claims the shape {shape}, a size that the file doesn't hold"
                )
            if self._map is None:
                stream.seek(0)
                array = np.lib.format.read_array(stream, allow_pickle=False)
            else:
                start = _checked_start(self._map, member) + stream.tell()
                whole = self._private_map if copy_on_write else self._map
                values = np.frombuffer(whole, dtype, math.prod(shape), start)
                array = values.reshape(shape, order="F" if is_fortran else "C")
        # Earlier releases didn't align the members, and kernels can't read such a map.
        return array.astype(dtype.newbyteorder("="), copy=not array.flags.aligned)


def _checked_start(whole: mmap.mmap, member: zipfile.ZipInfo) -> int:
    """Return where a member's bytes begin, once they have passed `zipfile`'s check."""
    lengths = _LOCAL_HEADER.unpack_from(whole, member.header_offset)
    start = member.header_offset + _LOCAL_HEADER.size + sum(lengths)
    if zlib.crc32(memoryview(whole)[start : start + member.file_size]) != member.CRC:
        raise ValueError(f"{member.filename} has a wrong checksum")
    return int(start)
