"""The vector width and register count of the CPU that Numba compiles for."""

import platform

from numba.core import codegen, config


def _vector_unit() -> tuple[int, int]:
    listed = config.CPU_FEATURES
    features = (codegen.get_host_cpu_features() if listed is None else listed).split(",")
    if "+avx512f" in features:
        return 64, 32
    if "+avx" in features:
        return 32, 16
    return 16, 32 if platform.machine().lower() in ("aarch64", "arm64") else 16


REGISTER_BYTES, N_REGISTERS = _vector_unit()
CACHE_LINE_BYTES = 64
