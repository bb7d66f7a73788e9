"""The operations of `_lanes` as LLVM's vector instructions, for any processor."""

import operator
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_model,
    type_callable,
)

from skpref._compile import _lanes
from skpref._compile._cache import Source
from skpref._compile._lanes import LANES

# Untyped, or a type checker would take an operation for the function that types it.
_intrinsic: Callable[[Callable], Any] = intrinsic


def instructions_for(source: Source) -> dict[str, Any]:
    """Return the intrinsics that replace the operations among a kernel's globals."""
    return {
        name: globals()[value.__name__]
        for name, value in source.names.items()
        if isinstance(value, FunctionType) and value.__module__ == _lanes.__name__
    }


class _Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, LANES))


def _operation(result: Callable[..., Any], *arguments: Any) -> Callable:
    """Pair a signature with code, which is given a context, a builder and values."""
    return lambda emit: (
        result(*arguments),
        lambda context, builder, _, values: emit(context, builder, *values),
    )


def _shuffle(builder: Any, a: Any, b: Any, order: Iterable[int]) -> Any:
    places = list(order)
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(places)), places)
    return builder.shuffle_vector(a, b, mask)


def _call(builder: Any, name: str, result: Any, *values: Any, **options: Any) -> Any:
    """Call the LLVM intrinsic `name`, in its form for the last of `values`."""
    suffix = f"v{LANES}{values[-1].type.element.intrinsic_name}"
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(
        builder.module, kind, f"llvm.{name}.{suffix}"
    )
    return builder.call(function, values, **options)


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    """Point at the lanes that start at flat position `at` of a C-ordered array."""
    array = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for end in at, builder.add(at, at.type(LANES - 1)):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    pointer = context.get_value_type(_Lanes(kind.dtype)).as_pointer()
    return builder.bitcast(builder.gep(array.data, [at]), pointer)


@_intrinsic
def smaller(_: Any, a: Any, b: Any) -> Any:
    @_operation(a, a, a)
    def emit(context: Any, builder: Any, x: Any, y: Any) -> Any:
        flags = ("nnan", "nsz")
        below = builder.fcmp_ordered("<", x, y, flags=flags)
        return builder.select(below, x, y, flags=flags)

    return emit


@_intrinsic
def padded(_: Any, n: Any) -> Any:
    return _operation(types.intp, types.intp)(
        lambda _, b, n: b.and_(b.add(n, n.type(LANES - 1)), n.type(-LANES))
    )


@_intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    return _operation(_Lanes(array.dtype), array, types.intp)(
        lambda c, b, *where: b.load(_address(c, b, array, *where), align=1)
    )


@_intrinsic
def store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    @_operation(types.none, array, types.intp, _Lanes(array.dtype))
    def emit(context: Any, builder: Any, target: Any, at: Any, lanes: Any) -> Any:
        builder.store(lanes, _address(context, builder, array, target, at), align=1)
        return context.get_dummy_value()

    return emit


@_intrinsic
def splat(_: Any, number: Any) -> Any:
    @_operation(_Lanes(number), number)
    def emit(context: Any, builder: Any, value: Any) -> Any:
        empty = ir.Constant(ir.VectorType(value.type, LANES), None)
        first = builder.insert_element(empty, value, ir.IntType(32)(0))
        return _shuffle(builder, first, empty, [0] * LANES)

    return emit


@_intrinsic
def convert(_: Any, lanes: Any, to: Any) -> Any:
    if isinstance(lanes.dtype, types.Float):
        name = {"float32": "fptrunc", "float64": "fpext"}.get(to.dtype.name, "fptoui")
    else:
        name = "sitofp" if lanes.dtype.signed else "uitofp"
    result = _Lanes(to.dtype)
    return _operation(result, lanes, to)(
        lambda c, b, value, _: getattr(b, name)(value, c.get_value_type(result))
    )


def _define(symbol: Callable, instruction: str) -> None:
    """Let an operator act on lanes. A product and a sum of floats may be fused."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if isinstance(signature.return_type.dtype, types.Float):
            return getattr(builder, f"f{instruction}")(*values, flags=("contract",))
        return getattr(builder, instruction)(*values)

    def result(a: Any, b: Any) -> Any:
        return a if isinstance(a, _Lanes) and a == b else None

    type_callable(symbol)(lambda _: result)
    lower_builtin(symbol, _Lanes, _Lanes)(emit)


for _name in "add", "sub", "mul":
    _define(getattr(operator, _name), _name)
_define(operator.iadd, "add")
_define(operator.truediv, "div")


def _extreme(comparison: str) -> Any:
    """Return the lesser or the greater of floats or of unsigned integers."""

    def typer(_: Any, a: Any, b: Any) -> Any:
        @_operation(a, a, a)
        def emit(context: Any, builder: Any, x: Any, y: Any) -> Any:
            is_float = isinstance(a.dtype, types.Float)
            compare = builder.fcmp_ordered if is_float else builder.icmp_unsigned
            return builder.select(compare(comparison, x, y), x, y)

        return emit

    return intrinsic(typer)


lesser, greater = _extreme("<"), _extreme(">")


@_intrinsic
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return _operation(then, a, a, then, then)(
        lambda _, b, x, y, *options: b.select(b.icmp_signed("<", x, y), *options)
    )


@_intrinsic
def root(_: Any, lanes: Any) -> Any:
    return _operation(lanes, lanes)(lambda _, b, x: _call(b, "sqrt", x.type, x))


@_intrinsic
def lowest(_: Any, lanes: Any) -> Any:
    is_float = isinstance(lanes.dtype, types.Float)
    name, flags = ("fmin", ("nnan", "nsz")) if is_float else ("umin", ())
    return _operation(lanes.dtype, lanes)(
        lambda _, b, x: _call(
            b, f"vector.reduce.{name}", x.type.element, x, fastmath=flags
        )
    )


@_intrinsic
def first_within(_: Any, lanes: Any, limits: Any) -> Any:
    @_operation(types.intp, lanes, lanes, lanes)
    def emit(context: Any, builder: Any, values: Any, limits: Any) -> Any:
        within = builder.fcmp_ordered("<=", values, limits)
        first = builder.cttz(
            builder.bitcast(within, ir.IntType(LANES)), cgutils.false_bit
        )
        return builder.zext(first, cgutils.intp_t)

    return emit


@_intrinsic
def total(_: Any, lanes: Any) -> Any:
    @_operation(lanes.dtype, lanes)
    def emit(context: Any, builder: Any, value: Any) -> Any:
        kind, name = value.type.element, "vector.reduce.fadd"
        if isinstance(lanes.dtype, types.Integer):
            return _call(builder, "vector.reduce.add", kind, value)
        return _call(builder, name, kind, kind(-0.0), value, fastmath=("reassoc",))

    return emit


@_intrinsic
def add_pair_products(_: Any, sums: Any, a: Any, b: Any) -> Any:
    @_operation(sums, sums, sums, sums)
    def emit(context: Any, builder: Any, sums: Any, *factors: Any) -> Any:
        narrow, wide = (ir.VectorType(ir.IntType(n), 2 * LANES) for n in (16, 32))
        both = builder.mul(
            *(builder.sext(builder.bitcast(x, narrow), wide) for x in factors)
        )
        even, odd = (
            _shuffle(builder, both, both, range(i, 2 * LANES, 2)) for i in (0, 1)
        )
        return builder.add(sums, builder.add(even, odd))

    return emit


@_intrinsic
def transpose(_: Any, source: Any, starts: Any, target: Any, at: Any) -> Any:
    @_operation(types.none, source, starts, target, types.intp)
    def emit(
        context: Any, builder: Any, old: Any, starts: Any, new: Any, at: Any
    ) -> Any:
        rows = []
        for i in range(LANES):
            start = builder.extract_element(starts, at.type(i))
            place = _address(context, builder, source, old, start)
            rows.append(builder.load(place, align=1))
        # Processors shuffle best within half a vector. So transpose the four quarters,
        # each by interleaving its upper and lower rows three times, and then swap two.
        weave = [0, 16, 1, 17, 2, 18, 3, 19, 8, 24, 9, 25, 10, 26, 11, 27]
        for _ in range(3):
            rows = [
                _shuffle(builder, rows[i], rows[i + 4], (w + shift for w in weave))
                for i in (0, 1, 2, 3, 8, 9, 10, 11)
                for shift in (0, 4)
            ]
        halves = [*range(8), *range(16, 24)]
        shape = context.make_array(target)(context, builder, new).shape
        for i in range(LANES):
            order = (h + i // 8 * 8 for h in halves)
            column = _shuffle(builder, rows[i % 8], rows[i % 8 + 8], order)
            place = _address(context, builder, target, new, at)
            builder.store(column, place, align=1)
            at = builder.add(at, builder.extract_value(shape, 1))
        return context.get_dummy_value()

    return emit
