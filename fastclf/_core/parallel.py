"""One kernel on many threads.

A parallel kernel is a serial body that handles one `Chunk` of the items. `@chunked` runs it over
all chunks, on the threads of a `ThreadPool`: whichever is running takes the next chunk. Chunks are
fixed by the caller and not by the pool, so a result never depends on the number of threads.

The pool is handed the body's address. So each body is compiled once for both variants, and a
kernel may open parallel loops without a second build of itself.
"""

from typing import Any, NamedTuple

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils

from .compiler.arguments import address_of
from .compiler.callees import emit_unchecked_call
from .compiler.inference import function_type
from .jit import Kernel, callee, kernel


class ThreadPool(NamedTuple):
    """The use of up to `size` threads, the caller's among them. See `pool`."""

    size: int
    address: int
    launcher: int  # the address of `scheduler.launch`


class Chunk(NamedTuple):
    """The items `start` to `stop`. `worker` picks private scratch.

    It is below the pool's size and the number of chunks, and no two threads of a loop share it.
    """

    start: int
    stop: int
    number: int
    worker: int


SERIAL = ThreadPool(1, 0, 0)

_WORD = cgutils.intp_t
_WORK = ir.FunctionType(ir.VoidType(), [_WORD] * 2)  # (frame, worker)
_LAUNCH = ir.FunctionType(ir.VoidType(), [_WORD] * 4)  # (pool, work, frame, n_workers)


def chunked(body: Kernel) -> Any:
    """Turn `body(chunk, *arguments)` into the kernel `(pool, n_items, chunk_size, *arguments)`."""
    builds, chunk_type = callee(body, inlined=True), numba.typeof(Chunk(0, 0, 0, 0))

    def resolve(pool: Any, n_items: Any, chunk_size: Any, *arguments: Any) -> Any:
        builds.build(chunk_type, *arguments)  # so that its errors show while typing
        return types.none(pool, types.intp, types.intp, *arguments)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _emit_parallel_for(builds.build(chunk_type, *signature.args[3:]), context, builder, values)

    def run(pool: ThreadPool, n_items: int, chunk_size: int, *arguments: Any) -> None:
        parallel_for(pool, n_items, chunk_size, *arguments)

    # Machine code is linked by name, so each copy of `run` needs its own.
    run.__module__, run.__qualname__ = body.__module__, f"{body.__qualname__}.run"
    run.__doc__ = body.__doc__
    parallel_for = kernel(run)
    parallel_for.type_in_kernels = function_type(body, resolve, emit)
    return parallel_for


def _emit_parallel_for(body: Any, context: Any, builder: Any, values: Any) -> None:
    """Put the job in a frame on the stack, run the workers on it, and raise what they raised.

    A frame begins with three words: the next chunk to take, `n_items` and `chunk_size`. The
    arguments' addresses follow.
    """
    pool, n_items, chunk_size, *arguments = values
    size, pool_address, launcher = cgutils.unpack_tuple(builder, pool)
    n_chunks = builder.sdiv(builder.add(n_items, builder.sub(chunk_size, _WORD(1))), chunk_size)
    n_workers = builder.select(builder.icmp_signed("<", n_chunks, size), n_chunks, size)
    no_error = context.call_conv.get_function_type(types.none, []).args[1].pointee(None)
    addresses = [address_of(builder, argument) for argument in arguments]
    job = cgutils.make_anonymous_struct(builder, [n_items, chunk_size, *addresses])
    fields = [_WORD(1), job, cgutils.int32_t(0), no_error]
    frame = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, fields))

    name = f"work.{body.fndesc.mangled_name}"
    work = cgutils.get_or_insert_function(builder.module, _WORK, name)
    if work.is_declaration:
        _define_work(work, body, context, frame.type)
    address = builder.ptrtoint(frame, _WORD)
    with builder.if_else(builder.icmp_signed(">", n_workers, _WORD(1))) as (parallel, serial):
        with parallel:
            launch = builder.inttoptr(launcher, _LAUNCH.as_pointer())
            builder.call(launch, [pool_address, builder.ptrtoint(work, _WORD), address, n_workers])
        with serial:
            builder.call(work, [address, _WORD(0)])

    code, error = (builder.load(cgutils.gep_inbounds(builder, frame, 0, i)) for i in (2, 3))
    status = context.call_conv._get_return_status(builder, code, error)
    with cgutils.if_unlikely(builder, status.is_error):
        context.call_conv.return_status_propagate(builder, status)


def _define_work(work: Any, body: Any, context: Any, frame_type: Any) -> None:
    """Define what a worker does: whichever chunk is next. The first is kept for the caller."""
    work.linkage = "linkonce_odr"  # so that all of a kernel's loops over this body share it
    work.attributes.add("noinline")
    builder = ir.IRBuilder(work.append_basic_block())
    frame, worker = builder.inttoptr(work.args[0], frame_type), work.args[1]
    next_chunk, job, code, error = (cgutils.gep_inbounds(builder, frame, 0, i) for i in range(4))
    n_items, chunk_size, *addresses = cgutils.unpack_tuple(builder, builder.load(job))
    arguments = [builder.load(address) for address in addresses]
    current = cgutils.alloca_once_value(builder, _WORD(0))
    take, check, run, done = (work.append_basic_block() for _ in range(4))
    builder.cbranch(builder.icmp_signed("==", worker, _WORD(0)), check, take)

    builder.position_at_end(take)
    builder.store(builder.atomic_rmw("add", next_chunk, _WORD(1), "monotonic"), current)
    builder.branch(check)

    builder.position_at_end(check)
    number = builder.load(current)
    start = builder.mul(number, chunk_size)
    builder.cbranch(builder.icmp_signed("<", start, n_items), run, done)

    builder.position_at_end(run)
    stop = builder.add(start, chunk_size)
    stop = builder.select(builder.icmp_signed("<", stop, n_items), stop, n_items)
    chunk = cgutils.pack_array(builder, [start, stop, number, worker])
    status, _ = emit_unchecked_call(context, builder, body, [chunk, *arguments])
    with cgutils.if_unlikely(builder, status.is_error):
        builder.store(status.code, code)
        builder.store(status.excinfoptr, error)
    builder.branch(take)

    builder.position_at_end(done)
    builder.ret_void()
