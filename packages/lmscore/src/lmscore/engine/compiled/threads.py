"""Compiling a kernel, and running its tasks on torch's own threads.

numba's `prange` would start a second pool of threads, and the two pools would spin against each other between the
hundreds of calls of one step.
"""

import contextlib
import ctypes
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import torch
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.caching import FunctionCache
from numba.extending import intrinsic

# The OpenMP library that torch is linked with starts a team of threads here. A build without one runs the twins.
START_TEAM = ctypes.cast(getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", 0), ctypes.c_void_p).value
_INNER: Any = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


@functools.cache
def _sources_digest() -> str:
    engine = Path(__file__).parents[1]
    sources = sorted([*engine.glob("compiled/*.py"), *engine.glob("choosing/*.py")])
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()


class _Cache(FunctionCache):
    def _index_key(self, signature: object, codegen: object) -> object:
        """numba notices a change only in a kernel's own file, though it keeps all that the kernel calls."""
        return super()._index_key(signature, codegen), _sources_digest()  # type: ignore[no-untyped-call]

    def save_overload(self, signature: object, result: object) -> None:
        with contextlib.suppress(OSError):  # a full disk costs the next process a compilation, and nothing more
            super().save_overload(signature, result)  # type: ignore[no-untyped-call]


def compiled(function: Callable[..., Any]) -> Any:
    """For a kernel that Python calls. It is kept on disk, for the next process."""
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy")(function)
    with contextlib.suppress(RuntimeError):  # neither the package's folder nor the home folder can be written
        dispatcher._cache = _Cache(function)  # type: ignore[no-untyped-call]
    return dispatcher


def inner(function: Callable[..., Any]) -> Any:
    """For a function that only kernels call."""
    return numba.njit(**_INNER)(function)


def summing(function: Callable[..., Any]) -> Any:
    """As `inner`, for a loop whose sums may be taken in any order, so that it becomes vector code."""
    return numba.njit(**_INNER, fastmath={"reassoc"})(function)


def instruction(function: Callable[..., Any]) -> Any:
    """For a function that returns its signature, and a function that writes its LLVM code."""
    return intrinsic(function)


def team() -> tuple[int | None, int]:
    """The first argument of `in_parallel`."""
    return START_TEAM, torch.get_num_threads()


@instruction
def in_parallel(typing: Any, team: Any, task: Any, count: Any, arguments: Any) -> Any:
    """Call `task(index, *arguments)` for each index below `count`. A thread that is free takes the next one."""
    called = task.get_call_type(typing, (types.int64, *arguments), {})

    def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
        whole, word, pointer = ir.IntType(64), ir.IntType(32), cgutils.voidptr_t
        packed = cgutils.make_anonymous_struct(builder, [whole(0), values[2], values[3]])
        shared = cgutils.alloca_once_value(builder, packed)
        worker_type = ir.FunctionType(ir.VoidType(), [pointer])
        worker = ir.Function(builder.module, worker_type, builder.module.get_unique_name("worker"))
        worker.linkage = "internal"
        entry, take, work, leave = (worker.append_basic_block() for _ in range(4))

        own = ir.IRBuilder(entry)
        state = own.bitcast(worker.args[0], shared.type)
        counter, total, given = (cgutils.gep_inbounds(own, state, 0, field) for field in range(3))
        own.branch(take)
        own.position_at_end(take)
        index = own.atomic_rmw("add", counter, whole(1), "monotonic")
        own.cbranch(own.icmp_signed("<", index, own.load(total)), work, leave)
        own.position_at_end(work)
        result = task.dispatcher.overloads[called.args]
        context.add_linking_libs([result.library])
        unpacked = cgutils.unpack_tuple(own, own.load(given))
        context.call_internal_no_propagate(own, result.fndesc, called, [index, *unpacked])
        own.branch(take)
        own.position_at_end(leave)
        own.ret_void()

        address, threads = cgutils.unpack_tuple(builder, values[0])
        threads = builder.select(builder.icmp_signed(">", values[2], whole(1)), threads, whole(1))
        start_type = ir.FunctionType(ir.VoidType(), [worker.type, pointer, word, word])
        start = builder.inttoptr(address, start_type.as_pointer())
        builder.call(start, [worker, builder.bitcast(shared, pointer), builder.trunc(threads, word), word(0)])

    return types.void(team, task, types.int64, arguments), write
