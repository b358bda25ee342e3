"""Computes the compile cache's key: a digest of a model's files, the compiler and the options."""

import hashlib
import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from lithe.compiler import Settings
from lithe.lib import _compiler, _runtime

CHUNK_BYTES = 1 << 20

# A StringStringEntryProto whose key is "location", up to the end of its value's varint length.
# The search avoids a protobuf parser. A false match in the weights names a nonexistent file.
LOCATION = re.compile(rb"\x0a\x08location\x12([\x80-\xff]?[\x00-\x7f])")
MAX_LOCATION_ENTRY_BYTES = 13 + (1 << 14)


def get_file_version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@dataclass
class CacheKey:
    digest: str = ""
    file_versions: dict[Path, tuple[int, ...]] = field(default_factory=dict)
    """The state of each file before it was hashed."""


def find_locations(chunk: memoryview) -> set[bytes]:
    """Returns the external data locations whose entries start in the first CHUNK_BYTES."""
    locations = set()
    for match in LOCATION.finditer(chunk):
        length = sum((byte & 0x7F) << (7 * index) for index, byte in enumerate(match[1]))
        if match.start() < CHUNK_BYTES:
            locations.add(bytes(chunk[match.end() : match.end() + length]))
    return locations


def hash_chunks(
    read: Callable[[int, int], bytes | memoryview], size_bytes: int, locations: set[bytes] | None
) -> list[bytes]:
    """Hashes `read(size, offset)` in parallel, and adds to `locations` unless it is None."""

    def hash_chunk(offset: int) -> bytes:
        chunk = memoryview(read(CHUNK_BYTES + MAX_LOCATION_ENTRY_BYTES, offset))
        if locations is not None:
            locations.update(find_locations(chunk))
        return hashlib.sha256(chunk[:CHUNK_BYTES]).digest()

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(hash_chunk, range(0, size_bytes, CHUNK_BYTES)))


def hash_file(path: Path, key: CacheKey, locations: set[bytes] | None = None) -> list[bytes]:
    """Returns no digests for anything but a regular file. The compiler reports those errors."""
    if not os.path.isfile(path):
        return []
    # A mapping would raise SIGBUS if another process truncated the file.
    with path.open("rb") as file:
        descriptor = file.fileno()
        status = os.fstat(descriptor)
        key.file_versions[path] = get_file_version(status)
        return hash_chunks(lambda *span: os.pread(descriptor, *span), status.st_size, locations)


def compute_cache_key(source: bytes | Path, settings: Settings) -> CacheKey:
    key = CacheKey()
    library = _compiler.get_library_path().stat()  # distinguishes two builds of one version
    compiler = (_runtime.version, library.st_size, library.st_mtime_ns, _compiler.get_host_target())
    parts: list[object] = [compiler, settings]
    if isinstance(source, Path):
        locations: set[bytes] = set()
        parts.append(hash_file(source, key, locations))
        for location in sorted(locations):
            parts.append((location, hash_file(source.parent / os.fsdecode(location), key)))
    else:
        view = memoryview(source)
        parts.append(hash_chunks(lambda size, offset: view[offset:][:size], len(view), None))
    key.digest = hashlib.sha256(repr(parts).encode()).hexdigest()
    return key
