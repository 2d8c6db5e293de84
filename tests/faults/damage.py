"""What a power cut or a failing disk leaves of mirrors and blobs."""

import time
from contextlib import contextmanager, suppress


def _replace(path, data):
    path.unlink(missing_ok=True)
    if data is not None:
        path.write_bytes(data)


def _spoilt(data, rng):
    middle = len(data) // 2
    flipped = data[:middle] + bytes(255 - byte for byte in data[middle : middle + 1]) + data[middle + 1 :]
    return rng.choice([None, b"", data[:middle], flipped])


def _newest(folder, pattern, count):
    ages = {}
    for path in folder.glob(pattern):
        with suppress(OSError):
            if (written := path.stat().st_mtime) < time.time() - 0.2:  # or it may be half written
                ages[path] = written
    return sorted(ages, key=ages.get)[-count:]


def spoil_mirror(mirror, rng):
    """For good."""
    with suppress(OSError):  # the disk is full, or the mirror is being made anew
        if rng.random() < 0.4:
            (mirror / rng.choice(["HEAD", "refs/heads/main"])).write_bytes(b"")
        else:
            for pack in _newest(mirror, "objects/pack/pack-*.pack", 3):
                _replace(pack, _spoilt(pack.read_bytes(), rng))


@contextmanager
def spoiling_blobs(blobs, rng):
    """Logs and artifacts are put back afterwards, as from a backup. Packs of commits are not."""
    paths = [path for kind in ("logs/*/*", "artifacts/*/*", "sources/*") for path in _newest(blobs, kind, 10)]
    whole = {}
    for path in paths:
        with suppress(OSError):
            whole[path] = path.read_bytes()
            _replace(path, _spoilt(whole[path], rng))
    yield
    for path, data in whole.items():
        if path.parent.name != "sources" and data:
            path.parent.mkdir(exist_ok=True)
            _replace(path, data)
