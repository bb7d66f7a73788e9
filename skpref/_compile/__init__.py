"""The one way in which skpref compiles a hot loop."""

from skpref._compile._kernel import Kernel, kernel, simd_kernel
from skpref._compile._lanes import smaller

__all__ = ["Kernel", "kernel", "simd_kernel", "smaller"]
