"""The one decorator that turns a function into a compiled, cached kernel.

Numba's own `njit(cache=True)` runs stale code after a helper in another file has changed, and
compiles a kernel again for each mix of read-only arrays. No option changes that, so two of its
classes are extended here.

A first run waits for the compiler. In a kernel, `np.partition`, `np.sort` and an array's `min` or
`max` cost from half a second to five seconds each, and a plain loop costs almost nothing.
"""

import gc
import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import config, types
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys

from likemind._core.progress import notice

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {
    "nopython": True,
    "nogil": True,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
    # All of fastmath but "nnan" and "ninf": NaN and -inf carry meaning in scores.
    "fastmath": {"nsz", "arcp", "contract", "afn", "reassoc"},
}


def kernel(function: Function) -> Function:
    """Compile `function` on first use, for calls from Python and from other kernels.

    A kernel made inside a function is specialised for the plain values that it closes over.
    It is serial and releases the GIL: `likemind._core.pool` spreads it over the cores.
    """
    # Variants under one name could collide in the linker when loaded from the cache.
    for cell in function.__closure__ or ():
        function.__qualname__ += f"_{cell.cell_contents}"
    compiled = _compiled(function)
    if compiled is not function:
        # Numba raises this where no cache folder is writable. Each run then compiles anew.
        with suppress(RuntimeError):
            cast(_Kernel, compiled)._cache = _Cache(function)
    return compiled


def inline(function: Function) -> Function:
    """A helper that becomes part of the kernels that call it."""
    return _compiled(function, forceinline=True, no_cpython_wrapper=True)


def inline_in_order(function: Function) -> Function:
    """Like `inline`, but its arithmetic is never reordered, so it rounds alike in every kernel."""
    return _compiled(function, forceinline=True, no_cpython_wrapper=True, fastmath=False)


def _compiled(function: Function, **options: bool) -> Function:
    if config.DISABLE_JIT:
        return function
    return cast(Function, _Kernel(function, targetoptions=_OPTIONS | options))


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    _aliases: frozenset[Any] = frozenset()

    def compile(self, argument_types: Any) -> Any:
        # Without this, a read-only array would compile the kernel a second time.
        given, writable = tuple(argument_types), tuple(map(_writable, argument_types))
        with global_compiler_lock, _without_garbage_collection():
            entry_point = super().compile(writable)
            if given != writable and given not in self._aliases:
                self._aliases |= {given}
                self._insert([each._code for each in given], entry_point, False)
        return entry_point

    def __reduce__(self) -> str:
        # By name, so that a cluster's worker uses its cached code instead of compiling a copy.
        return str(self.__qualname__)


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """The compiler makes so many objects that collections would take a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _writable(numba_type: Any) -> Any:
    if isinstance(numba_type, types.Array):
        return numba_type.copy(readonly=False)
    if isinstance(numba_type, types.BaseNamedTuple):
        members = [_writable(member) for member in numba_type]
        return types.BaseTuple.from_types(members, numba_type.instance_class)
    return numba_type


class _Cache(FunctionCache):  # type: ignore[misc]
    def _index_key(self, signature: Any, codegen: Any) -> Any:
        # Numba watches only the kernel's own file, and would miss an edited helper.
        key = super()._index_key(signature, codegen), _source_digest(self._py_func.__module__)
        # Files of its own for each key: processes that share an index may overwrite each other's.
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
        name = f"{self._impl.filename_base}-{digest}"
        self._cache_file = IndexDataCacheFile(self._cache_path, name, source_stamp=None)
        return key

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own method first imports its whole compiler, which takes a third of a second.
        rtsys.initialize(context)
        loaded = None
        with self._guard_against_spurious_io_errors():
            loaded = self._load_overload(signature, context)
        if loaded is None:
            _announce_compiling()
        return loaded


@cache
def _source_digest(module_name: str) -> str:
    """A hash of a module's source and that of every kernel module it draws on."""
    module = sys.modules[module_name]
    origins = {getattr(value, "__module__", None) or "" for value in vars(module).values()}
    digest = hashlib.sha256(Path(inspect.getfile(module)).read_bytes())
    for origin in sorted(origins - {module_name}):
        if origin.startswith("likemind."):
            digest.update(_source_digest(origin).encode())
    return digest.hexdigest()


@cache
def _announce_compiling() -> None:
    notice("Compiling kernels for this CPU. Later runs reuse them.")
