"""A quicker compilation, through private parts of numba. Only for tested versions.

Left alone, numba optimises each function and turns it into machine code, and then does
so again inside each of its callers. Here a kernel that is called from another is only
translated, and the whole is optimised once, in the kernel that Python calls. This
halves the time of a first use (``examples/benchmarks/first_use.py``).
"""

import copy
import functools
import gc
from collections.abc import Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, Flags
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import AnalysisPass, register_pass
from numba.core.registry import CPUDispatcher
from numba.core.typed_passes import IRLegalization
from numba.extending import intrinsic, lower_builtin, type_callable
from numba.np.arrayobj import _empty_nd_impl, _parse_shape

from skpref._compile._cache import CacheFiles, Source, announce
from skpref._compile._instructions import instructions_for


def entry(source: Source) -> Any:
    """Return the kernel as Python calls it."""
    dispatcher = _dispatcher(_Entry, source, EntryCompiler)
    dispatcher._cache = SourceCache(source)
    return dispatcher


def callee(source: Source) -> Any:
    """Return the kernel as other kernels call it."""
    return _dispatcher(_Callee, source, CalleeCompiler, no_cpython_wrapper=True)


def _dispatcher(kind: type, source: Source, compiler: type, **options: bool) -> Any:
    function = source.function(STAND_INS | instructions_for(source))
    options |= source.options | {"nopython": True, "no_cfunc_wrapper": True}
    return kind(function, targetoptions=options, pipeline_class=compiler)


class _Entry(CPUDispatcher):
    def compile(self, sig: Any) -> Any:
        """Pause garbage collection, whose fruitless rounds take a tenth of the time."""
        with global_compiler_lock:
            collecting = gc.isenabled()
            gc.disable()
            try:
                return super().compile(sig)
            finally:
                if collecting:
                    gc.enable()


class _Callee(CPUDispatcher):
    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Compile once for each type of argument, not for each constant."""
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)


# These serve inner functions and array expressions, which kernels do without.
_IDLE_PASSES = "inline_closure_likes", "nopython_rewrites"
# The operations that look into an array and make no new one.
_VIEWS = "getitem", "static_getitem", "getiter", "iternext"


class _EntryLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Skip the passes that the optimisation of the whole module repeats."""

    def add_linking_library(self, library: Any) -> None:
        """Take a callee together with its own callees, each of them once."""
        if library not in self._linking_libraries:
            super().add_linking_library(library)
            if isinstance(library, _CalleeLibrary):
                for inner in library._linking_libraries:
                    self.add_linking_library(inner)


class _CalleeLibrary(_EntryLibrary):
    def finalize(self) -> None:
        """Leave linking, optimising and machine code to the outermost caller."""
        self._finalized = True

    @property
    def codegen(self) -> Any:
        """Keep numba from writing to a global of that machine code."""
        codegen: Any = copy.copy(self._codegen)
        codegen.set_env = lambda name, environment: None
        return codegen


class _Flags(Flags):
    """numba compares flags for each operation that it types, option by option."""

    __slots__ = ()

    def __hash__(self) -> int:
        return 0  # A kernel meets only two or three sets of flags.

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Flags) and self._values == other._values


@register_pass(mutates_CFG=False, analysis_only=True)
class _Borrow(AnalysisPass):
    """Count no references in a kernel that neither makes nor returns an array.

    Its caller keeps all its arrays alive, and the counting is much of its code.
    """

    _name = "skpref_borrow"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        results = [
            signature.return_type
            for operation, signature in state.calltypes.items()
            if signature is not None and getattr(operation, "op", None) not in _VIEWS
        ]
        models = state.targetctx.data_model_manager
        kinds = {state.return_type, *results}
        if not any(models[kind].contains_nrt_meminfo() for kind in kinds):
            state.targetctx = state.targetctx.subtarget(enable_nrt=False)
        return False


class EntryCompiler(Compiler):
    """Compiles a kernel that Python calls."""

    library_class = _EntryLibrary

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.state.flags = _Flags(self.state.flags)
        # For the size of each type, numba has LLVM parse a module.
        context = self.state.targetctx
        context.get_abi_sizeof = functools.cache(context.get_abi_sizeof)

    def define_pipelines(self) -> Any:
        """Return the passes, set to write into a library of ours."""
        state = self.state
        name = state.func_id.func_qualname
        state.library = self.library_class(state.targetctx.codegen(), name)
        state.library.enable_object_caching()
        [pipeline] = super().define_pipelines()
        pipeline.passes = [
            p for p in pipeline.passes if p[0].name() not in _IDLE_PASSES
        ]
        pipeline.finalize()
        return [pipeline]


class CalleeCompiler(EntryCompiler):
    """Translates a kernel that another calls."""

    library_class = _CalleeLibrary

    def define_pipelines(self) -> Any:
        """Return the passes, with `_Borrow` among them."""
        [pipeline] = super().define_pipelines()
        pipeline.add_pass_after(_Borrow, IRLegalization)
        pipeline.finalize()
        return [pipeline]


# numba implements `min`, `max` and the array constructors in Python, and compiles them
# anew for each mix of argument types: a fifth of a first use. Kernels get the stand-ins
# below under the same names, which go straight to LLVM instructions.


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


class SourceCache(NullCache):
    """A kernel's cache. Whatever goes wrong with it costs a compilation, no more."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._disk: Any = None
        with suppress(RuntimeError, OSError):  # No folder is writable.
            self._disk = FunctionCache(source.function({}))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Return the stored kernel, or say that it must be compiled."""
        found = None
        if self._disk is not None:
            self._open(sig, target_context.codegen()).tidy(self._disk.cache_path)
            try:
                found = self._disk.load_overload(sig, target_context)
            except Exception:  # Unpickling a damaged file can raise anything.
                with suppress(OSError):
                    self._disk.flush()
        if found is None:
            announce()
        return found

    def save_overload(self, sig: Any, cres: Any) -> None:
        """Store a compiled kernel, if that is possible."""
        if self._disk is not None:
            self._open(sig, cres.codegen)
            with suppress(Exception):  # A full disk, or a damaged read-only index.
                self._disk.save_overload(sig, cres)

    def _open(self, sig: Any, codegen: Any) -> CacheFiles:
        """Point numba, which holds its compiler lock, at this signature's files."""
        variant = str(sig), codegen.magic_tuple()
        files = CacheFiles(self._source, _records(sig), variant)
        folder = self._disk.cache_path
        self._disk._cache_file = IndexDataCacheFile(folder, files.name, files.name)
        return files


def _records(kinds: Any) -> Iterator[type]:
    """Yield the classes of the named tuples among numba's types, at any depth."""
    for kind in kinds:
        if isinstance(kind, types.NamedTuple | types.NamedUniTuple):
            yield kind.instance_class
        if isinstance(kind, types.BaseTuple):
            yield from _records(kind)
