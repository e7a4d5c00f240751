"""The vector unit of the CPU that Numba compiles for."""

import platform

from numba.core import codegen, config

_listed = config.CPU_FEATURES
_FEATURES = (codegen.get_host_cpu_features() if _listed is None else _listed).split(",")


def _vector_unit() -> tuple[int, int]:
    if "+avx512f" in _FEATURES:
        return 64, 32
    if "+avx" in _FEATURES:
        return 32, 16
    return 16, 32 if platform.machine().lower() in ("aarch64", "arm64") else 16


REGISTER_BYTES, N_REGISTERS = _vector_unit()
HAS_VNNI = ("+avx512vnni" if REGISTER_BYTES == 64 else "+avxvnni") in _FEATURES
CACHE_LINE_BYTES = 64
