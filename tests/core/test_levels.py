"""The instruction sets that kernels are compiled for, and the choice among them."""

import platform
import re

import pytest
from llvmlite import binding

from fastclf._core import levels
from fastclf._core.cpu import requested_level

pytestmark = pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="x86 levels")
needs_avx2 = pytest.mark.skipif("+avx2" not in levels.host_features, reason="this CPU has no AVX2")

# LLVM uses the widest vectors and the best count of bits that it may.
LOOP = """
    import numba, numpy as np
    from numba.extending import intrinsic
    from fastclf._core.jit import inner, kernel

    @intrinsic
    def count_bits(_, word):
        return word(word), lambda context, builder, signature, values: builder.ctpop(values[0])

    @inner
    def count_all(x):
        for i in range(len(x)):
            x[i] = count_bits(x[i])

    def loop(x):
        count_all(x)

    def assembly(function):
        function.compile((numba.int64[::1],))
        return function.inspect_asm(function.signatures[0])
"""


@pytest.fixture
def run(run_python, monkeypatch, tmp_path):
    """Run code where nothing names a target, and the default folders are empty."""
    for name in "NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES", "FASTCLF_CPU", "NUMBA_BOUNDSCHECK":
        monkeypatch.delenv(name, raising=False)
    setup = f"""
    from pathlib import Path
    from fastclf._core import cache_files, levels
    cache_files._default_folders = lambda: [Path({str(tmp_path / "package")!r})]
    """
    return lambda code, **variables: run_python(setup + code, **{"NUMBA_CACHE_DIR": ""} | variables)


def target_machine_assembly(cpu, features):
    code = """
        declare <8 x i64> @llvm.ctpop.v8i64(<8 x i64>)
        declare <16 x float> @llvm.fmuladd.v16f32(<16 x float>, <16 x float>, <16 x float>)
        declare i64 @llvm.ctlz.i64(i64, i1)
        define <8 x i64> @a(<8 x i64> %x) {
            %y = call <8 x i64> @llvm.ctpop.v8i64(<8 x i64> %x)
            ret <8 x i64> %y
        }
        define <16 x float> @b(<16 x float> %x) {
            %y = call <16 x float> @llvm.fmuladd.v16f32(
                <16 x float> %x, <16 x float> %x, <16 x float> %x)
            ret <16 x float> %y
        }
        define i64 @c(i64 %x, i64 %n) {
            %y = call i64 @llvm.ctlz.i64(i64 %x, i1 0)
            %z = shl i64 %y, %n
            ret i64 %z
        }
    """
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(cpu, ",".join(features))
    return machine.emit_assembly(binding.parse_assembly(code))


@pytest.mark.parametrize("level", levels.known(), ids=lambda level: level.name)
def test_a_levels_cpu_name_adds_no_instructions_to_those_that_are_checked(level):
    assembly = target_machine_assembly(level.cpu, level.features)
    signs = {"zmm": "avx512f", "ymm": "avx", "vfmadd": "fma", "vpopcnt": "avx512vpopcntdq"}
    for sign, feature in (signs | {"lzcnt": "lzcnt", "shlx": "bmi2", "pshufb": "ssse3"}).items():
        assert sign not in assembly or f"+{feature}" in level.features
    assert ("zmm" in assembly) == level.name.startswith("avx512")
    assert {own[1:] for own in level.features} <= set(binding.get_host_cpu_features())


@pytest.mark.parametrize(
    ("level", "lacking", "best"),
    [
        ("avx512-popcnt", "", "avx512-popcnt"),
        ("avx512-popcnt", "+avx512vnni", "avx512"),
        ("avx512-vnni", "+avx512bw", "avx2"),
        ("avx2-vnni", "+fma", "sse4"),
        ("avx2", "+popcnt", "baseline"),
    ],
)
def test_a_cpu_that_lacks_one_feature_gets_a_lower_level(monkeypatch, level, lacking, best):
    monkeypatch.setattr(levels, "host_features", set(levels.named(level).features) - {lacking})
    assert levels.runnable()[0].name == best


@needs_avx2
def test_the_level_holds_for_our_kernels_and_not_for_the_users(run):
    code = """
    ours = assembly(kernel(loop))
    print(ours, "=====", assembly(numba.njit(count_all)))
    """
    ours, users = run(LOOP + code, FASTCLF_CPU="baseline").split("=====")
    assert not re.search(r"popcnt|[yz]mm", ours)
    assert re.search(r"popcnt", users)


@needs_avx2
def test_numbas_variables_choose_the_target(run):
    code = """
    from fastclf._core.cpu import REGISTER_BYTES
    print(REGISTER_BYTES, "popcnt" in assembly(kernel(loop)))
    """
    assert run(LOOP + code, NUMBA_CPU_NAME="generic") == "16 False"
    assert run(LOOP + code, NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="+avx,+avx2") == "32 True"


@needs_avx2
def test_only_a_precompiled_level_that_the_cpu_can_run_replaces_its_own(run, tmp_path):
    def on_avx2(*marked, **variables):
        code = f"""
    levels.host_features = set(levels.named("avx2").features)
    for name in {marked}:
        cache_files.mark_precompiled(levels.named(name))
    from fastclf._core import cpu
    from fastclf._core.pool.scheduler import close_job
    close_job(0)
    print(cpu.LEVEL.name, "cached" if close_job.stats.cache_hits else "compiled")
        """
        return run(code, **variables)

    elsewhere = {"NUMBA_CACHE_DIR": str(tmp_path / "elsewhere")}
    assert on_avx2(FASTCLF_CPU="sse4") == "sse4 compiled"
    assert on_avx2("avx512") == "avx2 compiled"
    assert on_avx2(**elsewhere) == "avx2 compiled"
    assert on_avx2("sse4", "baseline") == "sse4 cached"
    assert on_avx2(**elsewhere) == "sse4 cached"
    # What another version of the code or other settings precompiled is of no use.
    assert on_avx2(NUMBA_OPT="1") == "avx2 compiled"
    assert on_avx2("avx2") == "avx2 cached"


@pytest.mark.parametrize(("name", "cause"), [("avx2", "can't run"), ("neon", "has: avx512")])
def test_a_level_that_cannot_run_is_refused(monkeypatch, name, cause):
    monkeypatch.setattr(levels, "host_features", set())
    monkeypatch.setenv("FASTCLF_CPU", name)
    with pytest.raises(ValueError, match=cause):
        requested_level()
