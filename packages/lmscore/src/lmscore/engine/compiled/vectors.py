"""Vectors of float32 for kernels. numba vectorises a plain loop, but keeps no tile of sums in registers by itself.

A vector fills two of the processor's registers. Memory is named by an address and an offset in floats, unchecked.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.extending import models, overload, register_model
from torch import Tensor

from lmscore.engine.compiled.threads import inner, instruction

# numba's own record of the processor, by which it also files the kernels that it keeps on disk.
WIDTH = 32 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 16
_FLOAT, _WORD = ir.FloatType(), ir.IntType(32)
_FLOATS, _WORDS = ir.VectorType(_FLOAT, WIDTH), ir.VectorType(_WORD, WIDTH)


class _Vector(types.Type):
    pass


VECTOR = _Vector("Vector")


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)  # type: ignore[no-untyped-call]


def _writer(write: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, values: write(builder, *values)


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _place(builder: Any, address: Any, offset: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(builder.inttoptr(address, _FLOAT.as_pointer()), [offset]), kind.as_pointer())


def _spread(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_FLOATS(None), value, _WORD(0))
    return builder.shuffle_vector(first, first, _WORDS(None))


def _larger(builder: Any, one: Any, other: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", one, other), one, other)


def _folded(builder: Any, vector: Any, join: Callable[..., Any]) -> Any:
    while (count := vector.type.count) > 1:
        halves = (ir.VectorType(_WORD, count // 2)(list(range(at, at + count // 2))) for at in (0, count // 2))
        vector = join(builder, *[builder.shuffle_vector(vector, vector, half) for half in halves])
    return builder.extract_element(vector, _WORD(0))


@instruction
def load(typing: Any, address: Any, offset: Any) -> Any:
    def write(builder: Any, address: Any, offset: Any) -> Any:
        return builder.load(_place(builder, address, offset, _FLOATS), align=4)

    return VECTOR(types.int64, types.int64), _writer(write)


@instruction
def load_one(typing: Any, address: Any, offset: Any) -> Any:
    def write(builder: Any, address: Any, offset: Any) -> Any:
        return builder.load(_place(builder, address, offset, _FLOAT))

    return types.float32(types.int64, types.int64), _writer(write)


@instruction
def store(typing: Any, address: Any, offset: Any, value: Any) -> Any:
    """A vector, or one float."""

    def write(builder: Any, address: Any, offset: Any, value: Any) -> None:
        builder.store(value, _place(builder, address, offset, value.type), align=4)

    return types.void(types.int64, types.int64, VECTOR if value == VECTOR else types.float32), _writer(write)


@instruction
def spread(typing: Any, value: Any) -> Any:
    return VECTOR(types.float32), _writer(_spread)


@instruction
def multiply_add(typing: Any, one: Any, other: Any, added: Any) -> Any:
    def write(builder: Any, *values: Any) -> Any:
        return _call(builder, f"llvm.fmuladd.v{WIDTH}f32", _FLOATS, *values)

    return VECTOR(VECTOR, VECTOR, VECTOR), _writer(write)


@instruction
def maximum(typing: Any, one: Any, other: Any) -> Any:
    """`other` where either is NaN."""
    return VECTOR(VECTOR, VECTOR), _writer(_larger)


@instruction
def greatest(typing: Any, vector: Any) -> Any:
    return types.float32(VECTOR), _writer(lambda builder, vector: _folded(builder, vector, _larger))


@instruction
def total(typing: Any, vector: Any) -> Any:
    return types.float32(VECTOR), _writer(lambda builder, vector: _folded(builder, vector, ir.IRBuilder.fadd))


@instruction
def where_set(typing: Any, bits: Any, vector: Any, otherwise: Any) -> Any:
    """The first lane goes by the lowest bit."""

    def write(builder: Any, bits: Any, vector: Any, otherwise: Any) -> Any:
        lanes = builder.bitcast(builder.trunc(bits, ir.IntType(WIDTH)), ir.VectorType(ir.IntType(1), WIDTH))
        return builder.select(lanes, vector, otherwise)

    return VECTOR(types.int64, VECTOR, VECTOR), _writer(write)


@instruction
def leading_zeros(typing: Any, bits: Any) -> Any:
    """Of a number of 64 bits."""
    return types.int64(bits), _writer(lambda builder, bits: builder.ctlz(bits, ir.IntType(1)(0)))


@instruction
def _as_exponent(typing: Any, vector: Any) -> Any:
    def write(builder: Any, vector: Any) -> Any:
        return builder.bitcast(builder.shl(builder.bitcast(vector, _WORDS), _WORDS([23] * WIDTH)), _FLOATS)

    return VECTOR(VECTOR), _writer(write)


def _define(symbol: Any, write: Callable[..., Any]) -> None:
    apply = instruction(lambda typing, one, other: (VECTOR(VECTOR, VECTOR), _writer(write)))
    overload(symbol)(lambda one, other: (lambda one, other: apply(one, other)) if one == other == VECTOR else None)


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)

_ROUNDER = 1.5 * 2**23 + 127  # adding it leaves the nearest whole number, as a float's exponent, in the lowest bits
_SERIES = tuple(1 / math.factorial(power) for power in range(6, -1, -1))


@inner
def exp(x: Any) -> Any:
    """For x up to 80, within 2e-7 of its value. Under -60 it is exp(-60), so that no product is a slow denormal."""
    x = maximum(spread(-60), x)
    shifted = multiply_add(x, spread(1 / math.log(2)), spread(_ROUNDER))
    twos = shifted - spread(_ROUNDER)
    rest = multiply_add(twos, spread(0.693359375 - math.log(2)), multiply_add(twos, spread(-0.693359375), x))
    series = spread(1 / 5040)
    for coefficient in _SERIES:
        series = multiply_add(series, rest, spread(coefficient))
    return series * _as_exponent(shifted)


def tile_product(rows: int, vectors: int, *, lines: int = 1) -> Any:
    """Makes the instruction that multiplies `rows` rows by a matrix that is `vectors` wide, with all sums in registers.

    Its arguments are a tuple with the address of each row; the matrix's address and the floats between its rows; the
    length of the sum; and an address from which it prefetches `lines` cache lines, `pace` floats further at each term.
    It gives the sums, row after row. Each is taken in the order of its terms, so no row's bits depend on another's.
    """

    def write(builder: Any, lefts: Any, right: Any, stride: Any, length: Any, ahead: Any, pace: Any) -> Any:
        sums = [cgutils.alloca_once_value(builder, _FLOATS(None)) for _ in range(rows * vectors)]
        with cgutils.for_range(builder, length) as loop:
            for line in range(lines):
                offset = builder.add(builder.mul(loop.index, pace), pace.type(16 * line))
                place = _place(builder, ahead, offset, ir.IntType(8))
                _call(builder, "llvm.prefetch.p0", ir.VoidType(), place, _WORD(0), _WORD(2), _WORD(1))
            start = builder.mul(loop.index, stride)
            offsets = [builder.add(start, start.type(at * WIDTH)) for at in range(vectors)]
            columns = [builder.load(_place(builder, right, offset, _FLOATS), align=4) for offset in offsets]
            for row, left in enumerate(cgutils.unpack_tuple(builder, lefts)):
                factor = _spread(builder, builder.load(_place(builder, left, loop.index, _FLOAT)))
                for column, own in zip(columns, sums[row * vectors :], strict=False):
                    added = _call(builder, f"llvm.fmuladd.v{WIDTH}f32", _FLOATS, factor, column, builder.load(own))
                    builder.store(added, own)
        return cgutils.pack_array(builder, [builder.load(each) for each in sums])

    def product(typing: Any, lefts: Any, right: Any, stride: Any, length: Any, ahead: Any, pace: Any) -> Any:
        given = (types.UniTuple(types.int64, rows), *[types.int64] * 5)
        return types.UniTuple(VECTOR, rows * vectors)(*given), _writer(write)

    return instruction(product)


def aligned(floats: int) -> Tensor:
    """Unwritten memory that starts at a cache line. numpy, unlike torch, asks the system for large pages."""
    memory = np.empty(floats + 16, np.float32)
    return torch.from_numpy(memory[-memory.ctypes.data % 64 // 4 :][:floats])


def stack_space(floats: int) -> Any:
    """Makes the instruction that gives the address of so many floats, which last until its caller returns."""

    def write(builder: Any) -> Any:
        place = cgutils.alloca_once(builder, _FLOAT, floats)
        place.align = 64
        return builder.ptrtoint(place, ir.IntType(64))

    return instruction(lambda typing: (types.int64(), _writer(write)))
