"""The compile cache of InferenceSession: artifacts named by a digest of their sources.

Entries are signed with the user's key and verified at every load, like any other artifact.
"""

import contextlib
import fcntl
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from lithe.cache_key import CacheKey, compute_cache_key
from lithe.compiler import Settings, compile_and_load
from lithe.errors import Error
from lithe.lib import _compiler
from lithe.model import Model, load

DEFAULT_LIMIT_BYTES = 4 << 30


def get_cache_directory() -> Path:
    cache_home = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (cache_home if cache_home.is_absolute() else Path.home() / ".cache") / "lithe" / "models"


def get_limit_bytes() -> int:
    text = os.environ.get("LITHE_CACHE_BYTES") or str(DEFAULT_LIMIT_BYTES)
    if not text.isdecimal():
        raise Error(f"LITHE_CACHE_BYTES is {text!r}, expected a byte count")
    return int(text)


# By lock file name. A record lock excludes only other processes, so these exclude other threads.
thread_locks: dict[str, threading.Lock] = {}
# A forked child has none of the threads that hold them.
os.register_at_fork(after_in_child=thread_locks.clear)


@contextlib.contextmanager
def lock_entry(entry: Path) -> Iterator[Path]:
    """Acquires the entry's write lock, and yields a temporary path to write and then rename.

    Entries share sixteen locks, which bounds the lock files and the files of killed writers.
    """
    entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = entry.with_name(f"{entry.name[0]}.lock")
    with thread_locks.setdefault(path.name, threading.Lock()), path.open("a") as file:
        # A forked child would inherit an flock lock, but does not inherit a record lock.
        fcntl.lockf(file, fcntl.LOCK_EX)
        yield path.with_suffix(".partial")


def evict_entries(directory: Path, limit_bytes: int) -> None:
    """Removes the least recently used entries. Models loaded from them keep working."""
    entries = []
    for path in directory.glob("*.lithe"):
        with contextlib.suppress(FileNotFoundError):
            entries.append((path, path.stat()))
    for path, status in sorted(entries, key=lambda entry: -entry[1].st_atime_ns):
        limit_bytes -= status.st_size
        if limit_bytes < 0:
            path.unlink(missing_ok=True)


def load_entry(entry: Path, threads: int, settings: Settings) -> Model | None:
    """None if the entry is absent, corrupted or signed by an untrusted key."""
    try:
        model = load(entry, threads=threads, plugin_path=settings.plugin_path)
    except Error:
        return None
    with contextlib.suppress(OSError):
        os.utime(entry, ns=(time.time_ns(), entry.stat().st_mtime_ns))
    return model


def add_entry(
    entry: Path, key: CacheKey, source: bytes | Path, threads: int, settings: Settings
) -> Model:
    limit_bytes = get_limit_bytes()
    with lock_entry(entry) as partial:
        if model := load_entry(entry, threads, settings):
            return model
        artifact = _compiler.compile_bytes(source, False, settings, True)
        # A model that changed after it was hashed must not be stored under the old digest. The file
        # versions also reveal a change that has since been reverted.
        if len(artifact) <= limit_bytes and compute_cache_key(source, settings) == key:
            try:
                partial.write_bytes(artifact)
                partial.replace(entry)
            except OSError:
                partial.unlink(missing_ok=True)
    model = load_entry(entry, threads, settings)
    evict_entries(entry.parent, limit_bytes)
    return model or load(artifact, threads=threads, plugin_path=settings.plugin_path)


def can_sign() -> bool:
    try:
        _compiler.get_own_public_key()
    except Error:
        return False
    return True


def is_in_memory(source: bytes | Path) -> bool:
    """Whether the model has no named file: it is bytes, or a memfd's path in /proc/self/fd.

    Such a model may have been decrypted in memory, so it is not cached by default.
    """
    try:
        return isinstance(source, bytes) or source.stat().st_nlink == 0
    except OSError:
        return False  # the compiler reports the error


def load_compiled(source: bytes | Path, threads: int, settings: Settings) -> Model:
    """Loads an ONNX model's artifact from the cache, compiling it first if it isn't there."""
    # Path.home raises RuntimeError for a user who has no home directory.
    with contextlib.suppress(OSError, RuntimeError):
        key = compute_cache_key(source, settings)
        entry = get_cache_directory() / f"{key.digest}.lithe"
        if model := load_entry(entry, threads, settings):
            return model
        if can_sign():
            return add_entry(entry, key, source, threads, settings)
    return compile_and_load(source, "onnx", threads, settings)
