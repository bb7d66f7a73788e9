"""numba's compiler, without the work that it would do twice or in vain.

Left alone, numba optimises each function and turns it into machine code, and then does
so again inside each of its callers. Here a kernel that is called from another is only
translated, and the whole is optimised once, in the kernel that Python calls.
"""

import copy
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, Flags
from numba.core.compiler_machinery import AnalysisPass, register_pass
from numba.core.typed_passes import IRLegalization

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
