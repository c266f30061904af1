"""Plain Python classes that also run as machine code.

A `Part` is an object whose annotated fields live in memory that Python and compiled code share. A `Kernel` compiles
one method of a part, with all that it calls, and keeps the result on disk. Numba is imported only to compile.
"""

from rl_envs.compiled.functions import compiled, separate, vectorized
from rl_envs.compiled.kernel import CompileError, Kernel, compiling_through
from rl_envs.compiled.part import Array, Derived, Part, Scratch

__all__ = [
    "Array",
    "CompileError",
    "Derived",
    "Kernel",
    "Part",
    "Scratch",
    "compiled",
    "compiling_through",
    "separate",
    "vectorized",
]
