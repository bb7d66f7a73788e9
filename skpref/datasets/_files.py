"""Reading a text file, replacing a file in one step, and the download cache."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike
MAX_BYTES = 500 * 2**20
_TIMEOUT_SECONDS = 30  # Of silence from the server, not for the whole download.


def read_text(path: PathLike, encoding: str) -> str:
    """Return a file's text, with plain line ends and no byte-order mark."""
    file = Path(path).expanduser()
    if file.stat().st_size > MAX_BYTES:
        raise ValueError(
            f"{file} is larger than the limit of {MAX_BYTES >> 20} MiB. Split it, or "
            "merge equal rows into one with a count."
        )
    remedy = (
        "Pass the file's encoding, such as encoding='cp1252' or encoding='utf-16', "
        "or save it as UTF-8 text."
    )
    try:
        text = file.read_text(encoding=encoding)
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"{file} is not {encoding} text ({error}). {remedy}"
        ) from error
    if "\0" in text:
        raise ValueError(f"{file} is not {encoding} text: it has NUL bytes. {remedy}")
    return text.lstrip("\ufeff")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block succeeds."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".skpref-") as folder:
        scratch = Path(folder, path.name)
        yield scratch
        scratch.replace(path)


def cached_file(
    name: str,
    url: str,
    verify: Callable[[Path], object],
    data_home: PathLike | None,
    download_if_missing: bool,
) -> Path:
    """Return a file in the cache. A download enters it only if `verify` passes."""
    import pooch

    home = data_home or os.environ.get("SKPREF_DATA") or pooch.os_cache("skpref")
    path = Path(home, name).expanduser().absolute()
    if path.is_file():
        return path
    remedy = (
        f"Get {url} by other means and save it as {path}, or set SKPREF_DATA to a "
        f"folder that holds {name}."
    )
    if not download_if_missing:
        raise FileNotFoundError(f"{name} is not in the cache. {remedy}")
    pooch.get_logger().info("Downloading %s to %s.", url, path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch:
            pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)(url, str(scratch), None)
            verify(scratch)
    except (OSError, ValueError) as error:
        raise OSError(f"Could not download {name} ({error}). {remedy}") from error
    return path


def check_sha256(path: Path, expected: str, remedy: str) -> None:
    """Refuse a file whose checksum is not the expected one."""
    import pooch

    found = pooch.file_hash(str(path))
    if found != expected.lower():
        raise ValueError(
            f"{path} fails its checksum: the SHA-256 is {found}, not {expected}. "
            f"{remedy}"
        )
