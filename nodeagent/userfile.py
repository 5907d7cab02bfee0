"""Reads the files that people write by hand, however their editor saved them."""

import codecs
import json
import re
from pathlib import Path
from typing import Any

import yaml

from nodeagent.errors import InputError

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_ENCODINGS_BY_MARK = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# No string of JSON spans lines, so such a line is never part of one.
_COMMENT_LINE = re.compile(r"^[ \t]*(?://|#).*", re.MULTILINE)


class Unquoted(str):
    """YAML's text without quotes that looks like a number, a truth value or a date."""


def read_text(path: Path | str) -> str:
    """The file's text with no byte order mark and with plain newlines."""
    try:
        raw = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    encoding = next((name for mark, name in _ENCODINGS_BY_MARK if raw.startswith(mark)), "utf-8-sig")
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}: line {line}: not UTF-8 text; save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_documents(path: Path | str, *, as_written: bool = False) -> list[Any]:
    """The non-empty documents of a JSON or YAML file. A key given twice is an error, not a silent loss.

    `as_written` keeps YAML's plain values as `Unquoted` text, where `010` would be 8 and `no` false.
    """
    text = read_text(path)
    try:
        return [document for document in _parse(text, Path(path), as_written) if document is not None]
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: line {error.lineno}, column {error.colno}: {error.msg}") from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        raise InputError(f"{path}: {place}{error.problem}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}") from None
    except RecursionError:
        raise InputError(f"{path}: nested too deeply") from None


def read_document(path: Path | str, *, as_written: bool = False) -> Any:
    """The one document of a JSON or YAML file; None if the file is empty."""
    documents = read_documents(path, as_written=as_written)
    if len(documents) > 1:
        raise InputError(f"{path}: holds {len(documents)} YAML documents; merge them into one")
    return documents[0] if documents else None


def _parse(text: str, path: Path, as_written: bool) -> list[Any]:
    # JSON is tried first because YAML refuses its tabs and reads 1e3 as text.
    uncommented = _COMMENT_LINE.sub("", text)
    if uncommented.lstrip().startswith(("{", "[", "/*")):
        try:
            return [json.loads(uncommented, object_pairs_hook=_unique_keys)]
        except json.JSONDecodeError:
            if path.suffix.lower() == ".json":
                raise
    return list(yaml.load_all(text, _TextLoader if as_written else _UniqueKeyLoader))


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} is given twice")
        mapping[key] = value
    return mapping


class _UniqueKeyLoader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen: set[str] = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                problem = f"the key {key.value!r} is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        return node


class _TextLoader(_UniqueKeyLoader):
    def construct_unquoted(self, node: yaml.ScalarNode) -> Unquoted:
        return Unquoted(self.construct_scalar(node))


# YAML 1.1 doesn't see a number in 08 or 1e3.
_TextLoader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?$"), "-+0123456789"
)
for _kind in ("bool", "int", "float", "timestamp"):
    _TextLoader.add_constructor(f"tag:yaml.org,2002:{_kind}", _TextLoader.construct_unquoted)
