"""What Numba lacks for threads to work together: atomic operations, and calls by address.

The operations act on `words[index]`, in an int64 array, and are sequentially consistent.
"""

import sys
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from whisperdec.model.int8.simd import INT64

_intrinsic: Callable[[Callable[..., Any]], Any] = intrinsic
_ORDER = "seq_cst"
_TASK = ir.FunctionType(INT64, [INT64, INT64])
"""From a task's number and the address of its arguments, to 1 if it raised and else 0."""

yield_cpu = types.ExternalFunction(
    "SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32()
)


@_intrinsic
def load(_typing: Any, words: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return builder.load_atomic(_word(context, builder, call, values), _ORDER, align=8)

    return types.int64(words, types.int64), generate


@_intrinsic
def add(_typing: Any, words: Any, index: Any, amount: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return builder.atomic_rmw("add", _word(context, builder, call, values), values[2], _ORDER)

    return types.int64(words, types.int64, types.int64), generate


@_intrinsic
def compare_and_swap(_typing: Any, words: Any, index: Any, old: Any, new: Any) -> Any:
    """Returns whether the word was `old`, and so is now `new`."""

    def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
        outcome = builder.cmpxchg(_word(context, builder, call, values), *values[2:], _ORDER)
        return builder.extract_value(outcome, 1)

    return types.boolean(words, types.int64, types.int64, types.int64), generate


@_intrinsic
def call_task(_typing: Any, function: Any, task: Any, arguments: Any) -> Any:
    """Run one task, given the addresses that `task_addresses` made."""

    def generate(_context: Any, builder: Any, _call: Any, values: Any) -> Any:
        return builder.call(builder.inttoptr(values[0], _TASK.as_pointer()), values[1:])

    return types.int64(types.int64, types.int64, types.int64), generate


def task_addresses(context: Any, builder: Any, compiled: Any, arguments: Any) -> list[ir.Value]:
    """Addresses by which any thread can call `compiled(task, *arguments)`.

    They hold until the function that `builder` is writing returns.
    """
    kinds = types.Tuple(compiled.signature.args[1:])
    stored = cgutils.alloca_once_value(builder, _uncounted(context, builder, kinds, arguments))
    function = ir.Function(builder.module, _TASK, builder.module.get_unique_name("task"))
    function.linkage = "internal"
    body, (task, address) = ir.IRBuilder(function.append_basic_block()), function.args
    values = cgutils.unpack_tuple(body, body.load(body.inttoptr(address, stored.type)))
    status, _ = context.call_internal_no_propagate(
        body, compiled.fndesc, compiled.signature, [task, *values]
    )
    body.ret(body.zext(status.is_error, INT64))
    context.add_linking_libs([compiled.library])
    return [builder.ptrtoint(pointer, INT64) for pointer in (function, stored)]


def _uncounted(context: Any, builder: Any, kind: Any, value: ir.Value) -> ir.Value:
    """`value` with arrays that count no references, since threads would fight over the counts."""
    if isinstance(kind, types.BaseTuple):
        fields = zip(kind.types, cgutils.unpack_tuple(builder, value), strict=True)
        return context.make_tuple(builder, kind, [_uncounted(context, builder, *f) for f in fields])
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        array.meminfo = cgutils.get_null_value(array.meminfo.type)
        return array._getvalue()
    return value


def _word(context: Any, builder: Any, call: Any, values: Any) -> ir.Value:
    return builder.gep(
        context.make_array(call.args[0])(context, builder, values[0]).data, [values[1]]
    )
