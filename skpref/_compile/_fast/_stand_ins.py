"""Operations for kernels that numba's own do less well.

numba implements ``min``, ``max`` and the array constructors in Python, and compiles
them anew for each mix of argument types: a fifth of a first use. Kernels get the
versions here under the same names, which go straight to LLVM instructions.
"""

from types import ModuleType
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, type_callable
from numba.np.arrayobj import _empty_nd_impl, _parse_shape


@intrinsic
def _class_of(context: Any, record: Any) -> Any:
    """Stand for ``type`` of a named tuple, so that only its own methods compile."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.get_dummy_value()

    return types.Module(record.instance_class)(record), generate


def _extreme(comparison: str) -> Any:
    """Return ``min`` or ``max`` of two numbers; as in Python, a tie keeps the first."""

    def typer(context: Any, a: Any, b: Any) -> Any:
        common = context.unify_types(types.unliteral(a), types.unliteral(b))

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            if isinstance(common, types.Float):
                compare = builder.fcmp_ordered
            else:
                compare = (
                    builder.icmp_signed if common.signed else builder.icmp_unsigned
                )
            first, second = values
            return builder.select(compare(comparison, second, first), second, first)

        return common(common, common), generate

    return intrinsic(typer)


def _constructor(fill: int | None, takes_value: bool = False) -> Any:
    """Return ``np.empty``, or a constructor that fills with `fill` or its argument."""

    def construct() -> None:
        """Stand for the constructor in numba's tables."""

    def array_type(shape: Any, dtype: Any = None) -> Any:
        ndim = len(shape) if isinstance(shape, types.BaseTuple) else 1
        return types.Array(types.float64 if dtype is None else dtype.dtype, ndim, "C")

    def full_type(shape: Any, value: Any, dtype: Any = None) -> Any:
        return array_type(shape, dtype or types.NumberClass(types.unliteral(value)))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, dtype = signature.return_type, signature.return_type.dtype
        shape = _parse_shape(context, builder, signature.args[0], values[0])
        array = _empty_nd_impl(context, builder, kind, shape)
        if takes_value:
            value = context.cast(builder, values[1], signature.args[1], dtype)
        elif fill is not None:
            value = context.get_constant(dtype, fill)
        else:
            return array._getvalue()
        with cgutils.for_range(builder, array.nitems) as loop:
            place = builder.gep(array.data, [loop.index])
            context.pack_value(builder, dtype, value, place)
        return array._getvalue()

    type_callable(construct)(lambda _: full_type if takes_value else array_type)
    lower_builtin(construct, types.VarArg(types.Any))(generate)
    return construct


_numpy = ModuleType("numpy")
vars(_numpy).update(
    vars(np),
    empty=_constructor(None),
    zeros=_constructor(0),
    ones=_constructor(1),
    full=_constructor(None, takes_value=True),
)
STAND_INS = {
    "np": _numpy,
    "min": _extreme("<"),
    "max": _extreme(">"),
    "type": _class_of,
}
