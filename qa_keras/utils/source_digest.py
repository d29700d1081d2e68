"""Identifies this version of the code, for cache keys."""

import functools
import hashlib
from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parent.parent


@functools.cache
def hash_package_source() -> str:
    """Return a digest of every module, so that no list of relevant modules can omit one."""
    digest = hashlib.sha256()
    for path in sorted(filter(Path.is_file, _PACKAGE_DIRECTORY.rglob("*.py"))):
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()
