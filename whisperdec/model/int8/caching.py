"""Numba's cache of compiled code, made so that losing it only ever costs a compilation.

Numba's own refuses to work without a writable folder, runs whatever bytes it finds, notices edits
to a function's own file only, and removes nothing.
"""

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.serialize import dumps

_SOURCES = sorted(Path(__file__).parent.glob("*.py"))
_VERSION = f"{zlib.crc32(b''.join(map(Path.read_bytes, _SOURCES))):08x}"

serial: Callable[[Callable[..., Any]], Any] = njit(no_cpython_wrapper=True, error_model="numpy")
"""Compiles a function that only compiled code calls."""


def cached(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It runs without the GIL."""
    compiled = njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # No folder can be written to.
        compiled._cache = _Cache(function)
    return compiled


class _Checksummed(CompileResultCacheImpl):  # type: ignore[misc]
    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return f"{_VERSION}-{super().get_filename_base(fullname, abiflags)}"

    def reduce(self, result: Any) -> tuple[int, bytes]:
        data = dumps(super().reduce(result))
        return zlib.crc32(data), data

    def rebuild(self, context: Any, stored: tuple[int, bytes]) -> Any:
        checksum, data = stored
        return (
            super().rebuild(context, pickle.loads(data)) if zlib.crc32(data) == checksum else None
        )


class _Cache(FunctionCache):  # type: ignore[misc]
    _impl_class = _Checksummed

    def load_overload(self, arguments: Any, context: Any) -> Any:
        try:
            result = super().load_overload(arguments, context)
        except Exception:  # A damaged pickle can raise anything.
            with suppress(OSError):
                self.flush()
            return None
        # Two processes that compile at once can give one file name to different signatures.
        return result if result and result.signature.args == tuple(arguments) else None

    def save_overload(self, arguments: Any, result: Any) -> None:
        with suppress(Exception):  # The disk is full, or a damaged index could not be replaced.
            super().save_overload(arguments, result)
            for file in Path(self.cache_path).glob("*.nb[ci]"):
                if not file.name.startswith(_VERSION):
                    file.unlink()
