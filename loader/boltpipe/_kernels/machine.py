"""The compiler's settings, and the few machine instructions that numba has no spelling for."""

import contextlib
import os
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import types
from numba.core.caching import CompileResultCacheImpl, FunctionCache, InTreeCacheLocator
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic, register_jitable

_F = TypeVar("_F", bound=Callable[..., Any])
_Generator = Callable[[Any, Any, Any, Any], Any]

LINE = 64
_BYTE, _I32, _I64, _I128 = (ir.IntType(bits) for bits in (8, 32, 64, 128))
_POINTER = _BYTE.as_pointer()
_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))

if hasattr(os, "register_at_fork"):
    # A worker forked while another thread compiles would inherit a lock that nobody releases.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


class _BesideTheSource(InTreeCacheLocator):
    def ensure_cache_path(self) -> None:
        """numba passes over a folder that it cannot write to, as in an image that another user built."""


class _Reader(CompileResultCacheImpl):
    _locator_classes = [_BesideTheSource]  # noqa: RUF012


class _Cache(FunctionCache):
    """numba's cache where some folder is writable, and what was compiled ahead even where none is."""

    _impl_class = _Reader

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call]
        self._writable: Any = None
        with contextlib.suppress(RuntimeError):
            self._writable = FunctionCache(function)  # type: ignore[no-untyped-call]

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        found = self._writable and self._writable.load_overload(sig, target_context)
        return found or super().load_overload(sig, target_context)  # type: ignore[no-untyped-call]

    def save_overload(self, sig: Any, data: Any) -> None:
        if self._writable:
            self._writable.save_overload(sig, data)


def kernel(function: _F) -> _F:
    """Compile on first use, and keep the machine code on disk where a folder is writable."""
    # numba watches only the kernel's own file. The name keys its cache to the files that it calls into too.
    function.__qualname__ += f"_{_SOURCES:08x}"
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled: Any = numba.njit(**options)(function)
    compiled._cache = _Cache(function)
    return cast(_F, compiled)


def cache_folder(compiled: Any) -> str | None:
    """Where a kernel's machine code is saved, if anywhere."""
    return compiled._cache._writable and str(compiled._cache._writable.cache_path)


def helper(function: _F) -> _F:
    """Compile a function that only kernels call."""
    return register_jitable(error_model="numpy")(function)


def _instruction(typer: Callable[..., tuple[Any, _Generator]]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(typer))


def _call(builder: Any, name: str, *args: Any) -> None:
    shape = ir.FunctionType(ir.VoidType(), [arg.type for arg in args])
    builder.call(builder.module.globals.get(name) or ir.Function(builder.module, shape, name), args)


def _element(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _POINTER)


def _prefetcher(locality: int) -> Callable[..., Any]:
    def prefetch(_typing: Any, array: Any, index: Any) -> tuple[Any, _Generator]:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            address = _element(context, builder, array, args[0], args[1])
            _call(builder, "llvm.prefetch.p0", address, _I32(0), _I32(locality), _I32(1))

        return types.void(array, types.int64), generate

    return _instruction(prefetch)


# Ask the cache for `array[index]`. A hint reads nothing, so any index is safe.
prefetch = _prefetcher(3)
# The same for the second level only, which can wait for more lines from memory at once than the first.
prefetch_far = _prefetcher(2)


@_instruction
def multiply_high(_typing: Any, left: Any, right: Any) -> tuple[Any, _Generator]:
    """The upper half of a 64 by 64 bit product."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        product = builder.mul(builder.zext(args[0], _I128), builder.zext(args[1], _I128))
        return builder.trunc(builder.lshr(product, _I128(64)), _I64)

    return types.int64(types.uint64, types.int64), generate


@_instruction
def lowest_bit(_typing: Any, word: Any) -> tuple[Any, _Generator]:
    """The place of the lowest bit that is set."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.uint64), generate


@_instruction
def copy_bytes(_typing: Any, target: Any, to: Any, source: Any, at: Any, size: Any) -> tuple[Any, _Generator]:
    """`target[to : to + size] = source[at : at + size]`, for byte arrays that do not overlap."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        into = _element(context, builder, target, args[0], args[1])
        origin = _element(context, builder, source, args[2], args[3])
        memcpy = builder.module.declare_intrinsic("llvm.memcpy", [_POINTER, _POINTER, _I64])
        builder.call(memcpy, [into, origin, args[4], ir.IntType(1)(0)])

    return types.void(target, types.int64, source, types.int64, types.int64), generate


@_instruction
def stream_line(_typing: Any, target: Any, to: Any, source: Any, at: Any) -> tuple[Any, _Generator]:
    """Copy one cache line past the cache. `target[to]` must start a line."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        line = ir.VectorType(_I64, LINE // 8).as_pointer()
        into = builder.bitcast(_element(context, builder, target, args[0], args[1]), line)
        origin = builder.bitcast(_element(context, builder, source, args[2], args[3]), line)
        store = builder.store(builder.load(origin, align=1), into, align=LINE)
        store.set_metadata("nontemporal", builder.module.add_metadata([_I32(1)]))

    return types.void(target, types.int64, source, types.int64), generate


@_instruction
def finish_streaming(_typing: Any) -> tuple[Any, _Generator]:
    """Make streamed lines visible to other threads."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if builder.module.triple.startswith("x86_64"):
            _call(builder, "llvm.x86.sse.sfence")
        else:
            builder.fence("seq_cst")

    return types.void(), generate
