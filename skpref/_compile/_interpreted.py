"""Run kernels as Python, for debugging under ``NUMBA_DISABLE_JIT=1``.

Kernels are written for numba's arithmetic, which is given to them here: integers are
widened before each operation, and floats become infinite or NaN where Python's raise.
"""

import ast
import inspect
import math
import textwrap
from collections.abc import Callable
from types import CodeType, SimpleNamespace
from typing import Any

import numpy as np

from skpref._compile._cache import Source

_IEEE_NAMES = "exp", "expm1", "log", "log1p", "log2", "log10", "sqrt", "cosh", "sinh"
_IEEE_MATH = SimpleNamespace(**vars(math) | {n: getattr(np, n) for n in _IEEE_NAMES})
_NARROW = np.bool_, np.int8, np.int16, np.int32, np.uint8, np.uint16, np.uint32
_WIDER: dict[type, type] = {float: np.float64} | dict.fromkeys(_NARROW, int)


def entry(source: Source) -> Callable:
    """Return the kernel's function, with the arithmetic of compiled code."""
    code = source.code
    tree = _WidenOperands().visit(ast.parse(textwrap.dedent(inspect.getsource(code))))
    ast.increment_lineno(ast.fix_missing_locations(tree), code.co_firstlineno - 1)
    constants = compile(tree, code.co_filename, "exec").co_consts
    names: dict[str, Any] = {"__widen__": _widen, "__divide__": np.true_divide}
    if source.names.get("math") is math:
        names["math"] = _IEEE_MATH
    function = source.function(names)
    [function.__code__] = (
        c for c in constants if isinstance(c, CodeType) and c.co_name == code.co_name
    )
    return np.errstate(all="ignore")(function)


def _widen(value: Any) -> Any:
    wider = _WIDER.get(type(value))
    return value if wider is None else wider(value)


class _WidenOperands(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> Any:
        self.generic_visit(node)
        node.left, node.right = _widened(node.left), _widened(node.right)
        if isinstance(node.op, ast.Div):  # Even of two integers, and by zero.
            return ast.copy_location(_call("__divide__", node.left, node.right), node)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        self.generic_visit(node)
        node.value = _widened(node.value)
        if not isinstance(node.target, ast.Name):
            return node
        old = _widened(ast.Name(node.target.id, ast.Load()))
        return [ast.copy_location(ast.Assign([node.target], old), node), node]


def _widened(operand: ast.expr) -> ast.expr:
    return _call("__widen__", operand)


def _call(name: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])
