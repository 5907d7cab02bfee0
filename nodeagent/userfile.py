"""Reads the files that people write or save, whichever editor or shell wrote them."""

import json
import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from nodeagent.errors import InputError
from nodeagent.yaml_values import Unquoted, load_documents

__all__ = ["Unquoted", "read_document", "read_documents", "read_text"]

_MIB = 2**20
LARGEST_FILE_BYTES = 16 * _MIB  # for what people write by hand; a ConfigMap holds 1 MiB

# No string of JSON spans lines, so such a line is never part of one.
_COMMENT_LINE = re.compile(r"^[ \t]*(?://|#).*", re.MULTILINE)
_JSON_START = re.compile(r"(?>(?:\s+|(?://|#).*)*)(?:[{\[]|/\*)")
# Files that were joined with `cat` keep their byte order marks.
_BETWEEN_JSON_VALUES = re.compile(r"[ \t\n\ufeff]*")


def read_text(path: Path | str, *, largest_bytes: int = LARGEST_FILE_BYTES) -> str:
    """Returns the file's text, with no byte order mark and with plain newlines. Raises InputError."""
    raw = _read_bytes(path, largest_bytes)
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}: line {line}: not UTF-8 text; save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_documents(
    path: Path | str,
    *,
    as_written: bool = False,
    largest_bytes: int = LARGEST_FILE_BYTES,
    restart_key: str | None = None,
) -> list[Any]:
    """Returns the non-empty documents of a JSON or YAML file. A key given twice is an InputError.

    `as_written` keeps YAML's plain values as `Unquoted` text, where `010` would be 8 and `no` false.
    `restart_key` is the first key of YAML documents that may follow each other with no `---`.
    """
    text = read_text(path, largest_bytes=largest_bytes)
    try:
        documents = _json_documents(text, Path(path))
        if documents is None:
            documents = load_documents(text, as_written=as_written, restart_key=restart_key)
        return [document for document in documents if document is not None]
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}: line {error.lineno}, column {error.colno}: {json_problem(error)}"
        ) from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        hint = _white_space_hint(text, mark.line) if mark else ""
        raise InputError(f"{path}: {place}{error.problem}{hint}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}") from None
    except RecursionError:
        raise InputError(f"{path}: nested too deeply") from None


def read_document(path: Path | str, *, as_written: bool = False) -> Any:
    """Returns the one document of a JSON or YAML file, or None if the file is empty."""
    documents = read_documents(path, as_written=as_written)
    if len(documents) > 1:
        raise InputError(f"{path}: holds {len(documents)} YAML documents or JSON values; merge them into one")
    return documents[0] if documents else None


def without_comment_lines(text: str) -> str:
    """Blanks the lines of JSON text that start with `//` or `#`. The others keep their numbers."""
    return _COMMENT_LINE.sub("", text)


def json_problem(error: json.JSONDecodeError) -> str:
    """Returns the cause of a mistake in JSON. Before Python 3.13, `json` doesn't name a trailing comma."""
    before, after = error.doc[max(error.pos - 200, 0) : error.pos], error.doc[error.pos : error.pos + 1]
    if after in ("}", "]") and before.rstrip().endswith(","):
        return f"trailing comma before {after}"
    return error.msg


def _white_space_hint(text: str, line_index: int) -> str:
    """Names an invisible cause on the line where YAML failed or on the one before it, if there is one."""
    first_index = max(line_index - 1, 0)
    lines = islice(re.finditer(r"^.*", text, re.MULTILINE), first_index, line_index + 1)
    for number, line in enumerate(lines, first_index + 1):
        if re.match(r" *\t", line[0]):
            return f"; replace the tab on line {number} with plain spaces"
        if re.search(r"(?:^ *|[:-])\xa0", line[0]):
            return f"; replace the no-break space on line {number} with plain spaces"
    return ""


def _read_bytes(path: Path | str, largest_bytes: int) -> bytearray:
    """Reads a file or a pipe. A file that is too large is refused unread, and a pipe at the limit."""
    raw = bytearray()
    try:
        with Path(path).open("rb") as file:
            size_bytes = os.fstat(file.fileno()).st_size
            while max(size_bytes, len(raw)) <= largest_bytes:
                if not (chunk := file.read(_MIB // 16)):
                    return raw
                raw += chunk
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    raise InputError(f"{path}: larger than {largest_bytes / _MIB:,g} MiB, the limit for this kind of file")


def _json_documents(text: str, path: Path) -> list[Any] | None:
    """Returns the JSON values that follow each other in the text, or None if it may be YAML."""
    # JSON is tried first because YAML reads 1e3 as text.
    if not _JSON_START.match(text):
        return None
    try:
        return list(_json_values(without_comment_lines(text)))
    except json.JSONDecodeError:
        if path.suffix.lower() == ".json":
            raise
        return None


def _json_values(text: str) -> Iterator[Any]:
    decoder, position = json.JSONDecoder(object_pairs_hook=_unique_keys), 0
    while (gap := _BETWEEN_JSON_VALUES.match(text, position)) and gap.end() < len(text):
        # Only an object or a list may follow, so that a stray word or brace is called what it is.
        if position and text[gap.end()] not in "{[":
            raise json.JSONDecodeError("Extra data", text, gap.end())
        value, position = decoder.raw_decode(text, gap.end())
        yield value


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} is given twice")
        mapping[key] = value
    return mapping
