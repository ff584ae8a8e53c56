"""From paths to UTF-8 text: folders, standard input, gzip, byte order marks and line endings."""

import codecs
import io
import os
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO

from moorage.api.problems import InputError, Location, Problem, did_you_mean
from moorage.manifests import limits

STDIN = "-"
SUFFIXES = (".yaml", ".yml", ".kyaml", ".json", ".jsonl", ".ndjson")

_BLOCK_BYTES = limits.MIB
_GZIP_MAGIC = b"\x1f\x8b"
# UTF-32 comes first because its little-endian mark begins with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def display_name(path: str) -> str:
    return "<stdin>" if path == STDIN else path


def _unreadable(path: str, cause: str, hint: str | None = None) -> InputError:
    return InputError(Problem("unreadable", cause, Location(display_name(path)), hint))


def files_in(folder: str) -> list[str]:
    """Return the manifest files under a folder, sorted by path. Hidden entries are left out."""

    def refuse(error: OSError) -> None:
        raise _unreadable(error.filename, f"cannot list the folder: {error.strerror}")

    found: list[str] = []
    visited: set[str] = set()  # links may lead in a circle
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        found += (
            os.path.join(parent, name)
            for name in names
            if not name.startswith(".") and name.lower().removesuffix(".gz").endswith(SUFFIXES)
        )
    return sorted(found, key=lambda path: path.split(os.sep))


def read_text(path: str, warn: Callable[[Problem], None]) -> bytes:
    """Return the content as UTF-8, with no byte order mark and with line feeds alone."""
    try:
        data = _read(path)
        if data.startswith(_GZIP_MAGIC):
            data = _gunzip(path, data)
        data = _as_utf8(path, data, warn)
    except FileNotFoundError:
        raise _unreadable(path, "no such file or folder", _hint_for_missing(path)) from None
    except OSError as error:
        raise _unreadable(path, f"cannot be read: {error.strerror or error}") from None
    except MemoryError:
        raise _unreadable(path, "does not fit in this machine's memory") from None
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _hint_for_missing(path: str) -> str | None:
    if path.startswith(("http://", "https://")):
        return "moorage fetches nothing: download the file, or pipe it to -f -"
    try:
        return did_you_mean(path, map(str, Path(path).parent.iterdir()))
    except OSError:
        return None


def _too_large(path: str) -> InputError:
    at = Location(display_name(path))
    return limits.exceeded(f"is larger than {limits.FILE_BYTES // limits.MIB:,} MiB", at, "split it into several files")


def _read(path: str) -> bytes:
    if path == STDIN:
        if sys.stdin is None or sys.stdin.isatty():
            raise _unreadable(path, "nothing is piped to standard input", "try: helm template CHART | moorage ... -f -")
        return _read_blocks(path, sys.stdin.buffer)
    with open(path, "rb") as stream:
        size_bytes = os.fstat(stream.fileno()).st_size
        if size_bytes > limits.FILE_BYTES:
            raise _too_large(path)
        return stream.read() if size_bytes else _read_blocks(path, stream)  # a pipe has no size


def _read_blocks(path: str, stream: IO[bytes] | io.BufferedIOBase, packed: io.BytesIO | None = None) -> bytes:
    """`packed` is what the stream unpacks. The ratio is judged on the way, so a bomb is stopped at its start."""
    content = io.BytesIO()
    while block := stream.read(_BLOCK_BYTES):
        if not content.tell() and block.startswith(bytes(4)):
            raise _not_text(path)
        content.write(block)
        if content.tell() > limits.FILE_BYTES:
            raise _too_large(path)
        if packed and content.tell() > limits.expansion_bytes(packed.tell(), limits.GZIP_RATIO):
            message = f"unpacks to more than {limits.GZIP_RATIO} times its size"
            raise limits.exceeded(message, Location(display_name(path)), "if you trust it, unpack it first")
    return content.getvalue()


def _gunzip(path: str, data: bytes) -> bytes:
    import gzip

    packed = io.BytesIO(data)
    try:
        return _read_blocks(path, gzip.GzipFile(fileobj=packed), packed)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise _unreadable(path, f"the gzip data is damaged or cut short: {error}", "copy the file again") from None


def _not_text(path: str) -> InputError:
    return _unreadable(path, "is not a text file", "unpack an archive first; render a chart with helm template")


def _wide_encoding(data: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in the zero half of each ASCII character.
    return {b"\1\0\1\0": "utf-16-le", b"\0\1\0\1": "utf-16-be"}.get(bytes(map(bool, data[:4])))


def _as_utf8(path: str, data: bytes, warn: Callable[[Problem], None]) -> bytes:
    if encoding := _wide_encoding(data):
        try:
            data = data.decode(encoding).encode()
        except UnicodeDecodeError as error:
            cause = f"is not valid {encoding.upper()}: {error.reason} at byte {error.start}"
            raise _unreadable(path, cause, "save the file as UTF-8") from None
    if b"\0" in data[:_BLOCK_BYTES]:
        raise _not_text(path)
    if data.isascii():
        return data
    # Files that were joined with cat have a mark at the start of each.
    data = data.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
    if (offset := _first_invalid_byte(data)) is None:
        return data
    at = Location(display_name(path), data.count(b"\n", 0, offset) + 1)
    warn(Problem("encoding", "bytes that are not UTF-8 are replaced, as kubectl does", at, "save the file as UTF-8"))
    return data.decode(errors="replace").encode()


def _first_invalid_byte(data: bytes) -> int | None:
    # In blocks, as one wide character would make a string of the whole file take four times its size.
    offset = 0
    while offset < len(data):
        end = offset + _BLOCK_BYTES
        try:
            offset += codecs.utf_8_decode(data[offset:end], "strict", end >= len(data))[1]
        except UnicodeDecodeError as error:
            return offset + error.start
    return None
