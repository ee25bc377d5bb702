"""Products with the weights, which are laid out once in the order in which the kernel reads them.

A step of decoding has few rows, so a general library spends much of it waiting for the weights. This kernel fetches
the next block of them while it multiplies the present one. A row's bits depend on neither its neighbours nor the
number of threads.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from lmscore.engine.compiled.threads import compiled, in_parallel, inner, team
from lmscore.engine.compiled.vectors import WIDTH, aligned, exp, load, maximum, spread, stack_space, store, tile_product
from lmscore.engine.linear import Linear

_COLUMNS = 64  # of the result, in one task
_VECTORS = WIDTH // 16  # in a row of a tile: six rows then fill three quarters of the registers
_STRIP = _VECTORS * WIDTH
_TERMS = 768  # summed at a time, so that their weights stay in the second cache
_ROWS = 192  # in one task, a multiple of six
_SLAB = 1 << 24  # floats
PLAIN, SILU, PLUS, TIMES = range(4)
_six_rows, _four_rows, _two_rows = (tile_product(rows, _VECTORS) for rows in (6, 4, 2))
_space_for_sums = stack_space(_ROWS * _COLUMNS)


class Packer:
    """Lays a model's weights one after another in large arrays, to which the system gives its large pages."""

    def __init__(self) -> None:
        self.room = torch.empty(0)

    def linear(self, weight: Tensor, bias: Tensor | None) -> Linear:
        outputs, spare = len(weight), -len(weight) % _COLUMNS
        if spare:
            weight, bias = (
                functional.pad(weight, (0, 0, 0, spare)),
                None if bias is None else functional.pad(bias, (0, spare)),
            )
        if weight.numel() > len(self.room):
            self.room = aligned(max(_SLAB, weight.numel()))
        packed, self.room = self.room[: weight.numel()], self.room[weight.numel() :]
        packed, at = packed.view(len(weight) // _COLUMNS, -1), 0
        for start in range(0, weight.shape[1], _TERMS):  # [task, block of terms, strip, term, column]
            block = torch.unflatten(weight[:, start : start + _TERMS], 0, (len(packed), -1, _STRIP)).transpose(2, 3)
            packed[:, at : (at := at + block[0].numel())].view(block.shape).copy_(block)
        return CompiledLinear(packed, bias, outputs)


class CompiledLinear(Linear):
    """It has its fusions in `into`, and not in the methods of `Linear`, which would each make a pass of their own."""

    def __init__(self, weight: Tensor, bias: Tensor | None, outputs: int) -> None:
        super().__init__(weight, bias)
        self.outputs, self.inputs = outputs, weight.shape[1] // _COLUMNS
        self.columns = outputs + -outputs % WIDTH  # of the result, which is written in whole vectors
        self.weights_at, self.bias_at = weight.data_ptr(), 0 if bias is None else bias.data_ptr()

    def __call__(self, x: Tensor) -> Tensor:
        if x.shape[1:] != (self.inputs,) or x.dtype != torch.float32:  # the kernel checks nothing
            raise ValueError(f"a product of {self.inputs} inputs was given {x.dtype} of {x.shape}")
        x, result = x.contiguous(), x.new_empty(len(x), self.columns)
        self.into(result.data_ptr(), x.data_ptr(), len(x))
        return result if self.columns == self.outputs else result[:, : self.outputs].contiguous()

    def into(self, result: int, x: int, rows: int, then: int = PLAIN) -> None:
        """By address, from [rows, inputs] to [rows, columns]. `PLUS` and `TIMES` join it with what `result` holds."""
        _multiply(team(), x, self.weights_at, self.bias_at, result, rows, self.columns, self.inputs, then)


@compiled
def _multiply(
    threads: Any,
    x: int,
    weights: int,
    bias: int,
    result: int,
    rows: int,
    columns: int,
    terms: int,
    then: int,
) -> None:
    # A thread takes several neighbouring tasks at once, since each fetches the weights of the next.
    tasks, blocks = (columns + _COLUMNS - 1) // _COLUMNS, (rows + _ROWS - 1) // _ROWS
    shares = min(tasks, threads[1] * max(1, tasks // (8 * threads[1])))
    given = (shares, x, weights, bias, result, rows, columns, terms, then)
    in_parallel(threads, _multiply_share, shares * blocks, given)


@inner
def _multiply_share(
    index: int,
    shares: int,
    x: int,
    weights: int,
    bias: int,
    result: int,
    rows: int,
    columns: int,
    terms: int,
    then: int,
) -> None:
    tasks, share, first_row = (columns + _COLUMNS - 1) // _COLUMNS, index % shares, index // shares * _ROWS
    count = min(_ROWS, rows - first_row)
    sums = _space_for_sums()
    for task in range(share * tasks // shares, (share + 1) * tasks // shares):
        for start in range(0, terms, _TERMS):
            block = weights + 4 * _COLUMNS * (task * terms + start)
            _add_block(
                x + 4 * (first_row * terms + start), terms, count, block, min(_TERMS, terms - start), sums, start
            )
        for row in range(count):
            for column in range(task * _COLUMNS, min((task + 1) * _COLUMNS, columns), WIDTH):
                value, at = load(sums, row * _COLUMNS + column % _COLUMNS), (first_row + row) * columns + column
                if bias:
                    value = value + load(bias, column)
                if then == SILU:
                    value = value / (spread(1) + exp(spread(0) - maximum(spread(-80), value)))
                elif then == PLUS:
                    value = value + load(result, at)
                elif then == TIMES:
                    value = value * load(result, at)
                store(result, at, value)


@inner
def _add_block(x: int, stride: int, rows: int, block: int, terms: int, sums: int, adds: int) -> None:
    """Multiply `rows` rows by one block of weights, and store that in `sums`, or add it."""
    tiles = (rows + 5) // 6 * (_COLUMNS // _STRIP)
    ahead, pace = block + 4 * terms * _COLUMNS, min(16, (_COLUMNS + tiles - 1) // tiles)
    for row in range(0, rows, 6):
        first, step, last = x + 4 * row * stride, 4 * stride, x + 4 * (rows - 1) * stride
        two = (first, min(first + step, last))
        four = (*two, first + 2 * step, min(first + 3 * step, last))
        six = (*four, first + 4 * step, min(first + 5 * step, last))
        for strip in range(0, _COLUMNS, _STRIP):
            right, place = block + 4 * strip * terms, sums + 4 * (row * _COLUMNS + strip)
            if rows - row > 4:
                _keep(_six_rows(six, right, _STRIP, terms, ahead, pace), place, adds)
            elif rows - row > 2:
                _keep(_four_rows(four, right, _STRIP, terms, ahead, pace), place, adds)
            else:
                _keep(_two_rows(two, right, _STRIP, terms, ahead, pace), place, adds)
            ahead += 4 * pace * terms


@inner
def _keep(tile: Any, place: int, adds: int) -> None:
    for index in range(len(tile)):
        at = index // _VECTORS * _COLUMNS + index % _VECTORS * WIDTH
        store(place, at, tile[index] + load(place, at) if adds else tile[index])
