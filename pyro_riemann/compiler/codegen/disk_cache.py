"""Object code on disk, under a digest of all that it was made from. So no entry can be stale.

The cache only saves time: whatever goes wrong with it, the code is compiled again.
"""

import os
import tempfile
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from platformdirs import user_cache_path

# The folder to use instead of the user's own, or "off".
SWITCH = "PYRO_RIEMANN_CACHE"
# Room for some thousand models. Beyond either limit, the entries used longest ago are deleted.
MAX_BYTES, MAX_ENTRIES = 200 * 2**20, 4000
# One write in about this many is followed by a look at the folder's size, which takes milliseconds.
_WRITES_A_SWEEP = 16
_SUFFIX, _CHECKSUM_BYTES = ".pyro_riemann", sha256().digest_size


def _folder() -> Path:
    """Its code gets run, so nobody else may be able to write to it."""
    chosen = os.environ.get(SWITCH)
    if chosen == "off":
        raise PermissionError("the cache is off")
    folder = (Path(chosen).expanduser() if chosen else user_cache_path("pyro_riemann")) / "code"
    folder.mkdir(0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if os.name == "posix" and (status.st_uid != os.geteuid() or status.st_mode & 0o077):
        raise PermissionError(f"{folder} is not private")
    return folder


def _checksum(key: bytes, code: bytes) -> bytes:
    return sha256(key + code).digest()


def read(key: bytes) -> bytes | None:
    with suppress(OSError):
        path = _folder() / (key.hex() + _SUFFIX)
        entry = path.read_bytes()
        if entry[:_CHECKSUM_BYTES] == _checksum(key, entry[_CHECKSUM_BYTES:]):
            with suppress(OSError):
                os.utime(path)
            return entry[_CHECKSUM_BYTES:]
    return None


def write(key: bytes, code: bytes) -> None:
    """An entry appears whole or not at all. What a killed writer leaves is swept up in its turn."""
    with suppress(OSError):
        folder = _folder()
        descriptor, unfinished = tempfile.mkstemp(_SUFFIX, dir=folder)
        with open(descriptor, "wb") as file:
            file.write(_checksum(key, code) + code)
        os.replace(unfinished, folder / (key.hex() + _SUFFIX))
        if key[0] % _WRITES_A_SWEEP == 0 or len(code) * MAX_ENTRIES > _WRITES_A_SWEEP * MAX_BYTES:
            _sweep(folder)


def _sweep(folder: Path) -> None:
    entries, total = [], 0
    for path in folder.glob("*" + _SUFFIX):
        with suppress(FileNotFoundError):  # another process is sweeping too
            entries.append((path.stat(), path))
    for rank, (status, path) in enumerate(sorted(entries, key=lambda x: -x[0].st_mtime_ns)):
        total += status.st_size
        if total > MAX_BYTES or rank >= MAX_ENTRIES:
            path.unlink(missing_ok=True)
