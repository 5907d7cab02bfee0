"""Opens and upgrades the ledger's file: one agent at a time, and never a newer format or a damaged one."""

import logging
import os
import sqlite3
import struct
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

log = logging.getLogger(__name__)

FILE_NAME = "ledger.db"
# Each script makes its format from the one before.
_SCRIPTS = ("ledger.sql", "upgrade_to_2.sql")
FORMAT_VERSION = len(_SCRIPTS)
_APPLICATION_ID = 1852073076
_HEADER = struct.Struct(">60xi4xi")  # user_version and application_id: https://sqlite.org/fileformat.html
_DAMAGED_PREFIX = f"{FILE_NAME}.damaged-"
_BUSY_TIMEOUT_S = 3
_CACHE_KIB = 256


class LedgerUnavailableError(Exception):
    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(problem)
        self.remedy = remedy


class UpgradeError(LedgerUnavailableError):
    """The file could not be brought to this release's format, and is as it was."""


class DamagedError(sqlite3.DatabaseError):
    """Damage that SQLite itself doesn't see."""

    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


def is_damage(error: Exception) -> bool:
    return _primary_code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def is_read_only(error: Exception) -> bool:
    return _primary_code(error) == sqlite3.SQLITE_READONLY


def _primary_code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


class LedgerFile:
    """Holds the directory until it is closed. Raises LedgerUnavailableError, OSError or sqlite3.Error."""

    def __init__(self, directory: Path) -> None:
        self.path = directory / FILE_NAME
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with ExitStack() as opened:
            _hold(directory, opened)
            try:
                self.db = _connect(self.path)
            except sqlite3.DatabaseError as error:
                if not is_damage(error):
                    raise
                self.set_aside()
                self.db = _connect(self.path)
            opened.enter_context(closing(self.db))
            self._opened_stat = self.path.stat()
            self.close = opened.pop_all().close

    def loss(self) -> str | None:
        """Returns what has become of the file that was opened, or None if it is still in its place."""
        try:
            found = self.path.stat()
        except FileNotFoundError:
            return "deleted"
        if not os.path.samestat(found, self._opened_stat):
            return "replaced"
        return None if found.st_size else "emptied"

    def set_aside(self) -> None:
        """Renames the file, with its journal, so that a new one can begin."""
        number = 1
        while (kept := self.path.with_name(f"{_DAMAGED_PREFIX}{number}")).exists():
            number += 1
        if (journal := Path(f"{self.path}-journal")).exists():
            journal.rename(f"{kept}-journal")
        self.path.rename(kept)
        log.warning("ledger: %s is damaged; it is kept as %s, and a new one begins", self.path, kept.name)

    def damaged_files(self) -> list[Path]:
        return sorted(self.path.parent.glob(f"{_DAMAGED_PREFIX}*[0-9]"))


def connect_read_only(path: Path) -> sqlite3.Connection:
    """Opens a connection on which each statement is its own transaction. Any one thread may use it."""
    db = sqlite3.connect(
        f"{path.absolute().as_uri()}?mode=ro",
        uri=True,
        timeout=2 * _BUSY_TIMEOUT_S,  # it outlasts a writer that waits for another program's read
        isolation_level=None,
        check_same_thread=False,
    )
    db.text_factory = _decode
    return db


def _decode(raw: bytes) -> str:
    return raw.decode(errors="replace")


def _hold(directory: Path, opened: ExitStack) -> None:
    import fcntl  # here, because `cost report` imports this module on Windows too

    # The kernel frees the lock however the agent ends, and a lock on the directory takes no disk space.
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    opened.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise LedgerUnavailableError(
            "another agent holds it", "no costs are recorded until it stops; or give each its own --state-dir"
        ) from None


def _connect(path: Path) -> sqlite3.Connection:
    # SQLite may write to a file that it only opens, so the header is read without it first.
    with suppress(FileNotFoundError, struct.error), path.open("rb") as file:
        version, application_id = _HEADER.unpack(file.read(_HEADER.size))
        _refuse_newer(version, application_id)
    # The default rollback journal leaves one whole file between writes, and reads need no free space.
    db = sqlite3.connect(path, timeout=_BUSY_TIMEOUT_S, check_same_thread=False)
    try:
        _prepare(db)
    except BaseException as error:
        db.close()
        if isinstance(error, UnicodeDecodeError):  # SQLite's complaint quotes a garbled schema
            raise DamagedError("its schema is garbled") from None
        raise
    return db


def _refuse_newer(version: int, application_id: int) -> None:
    if application_id == _APPLICATION_ID and version > FORMAT_VERSION:
        raise LedgerUnavailableError(
            f"it has format {version}, and this release reads up to {FORMAT_VERSION}",
            "it is left untouched, and no costs are recorded; upgrade nodeagent, or give another --state-dir",
        )


def _prepare(db: sqlite3.Connection) -> None:
    db.text_factory = _decode
    db.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
    db.execute("PRAGMA synchronous = FULL")
    db.execute("PRAGMA temp_store = MEMORY")  # a pod's filesystem may have nowhere else to sort
    if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
        _run_scripts(db, _SCRIPTS)
    version, application_id = (
        db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("user_version", "application_id")
    )
    _refuse_newer(version, application_id)
    if version < 1 or application_id != _APPLICATION_ID or not _is_sound(db, version):
        raise DamagedError("it is not a sound ledger")
    if version < FORMAT_VERSION:
        _upgrade(db, version)


def _upgrade(db: sqlite3.Connection, version: int) -> None:
    try:
        _run_scripts(db, _SCRIPTS[version:])
    except sqlite3.Error as error:
        if is_damage(error):
            raise
        raise UpgradeError(
            f"it could not be upgraded from format {version} to {FORMAT_VERSION}: {error}",
            "its costs are kept, but no new ones are recorded until it can be written, with free space",
        ) from error
    log.info("ledger: upgraded from format %d to %d", version, FORMAT_VERSION)


def _run_scripts(db: sqlite3.Connection, names: Sequence[str]) -> None:
    """Runs them in one transaction. After an error, closing the connection rolls it back."""
    scripts = "".join(Path(__file__).with_name(name).read_text() for name in names)
    # Without the first pragma, a view that a user has added would stop a table from being rebuilt. Without
    # the second, some builds of SQLite wipe the table that is dropped, and journal it all in memory.
    db.executescript(f"PRAGMA legacy_alter_table = ON; PRAGMA secure_delete = FAST; BEGIN; {scripts} COMMIT;")


def _is_sound(db: sqlite3.Connection, version: int) -> bool:
    """Checks the pages, and what SQLite would let pass: garbled columns, types and JSON."""
    if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
        return False
    with closing(sqlite3.connect(":memory:")) as model:
        _run_scripts(model, _SCRIPTS[:version])
        tables = [name for [name] in model.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        for table in tables:
            describe = f"PRAGMA table_info({table})"
            columns = model.execute(describe).fetchall()
            if db.execute(describe).fetchall() != columns:
                return False
            mistyped = [
                f"({name} IS NOT NULL AND typeof({name}) != '{kind.lower()}')"
                for _, name, kind, *_ in columns
                if kind
            ]
            if mistyped and db.execute(f"SELECT 1 FROM {table} WHERE {' OR '.join(mistyped)}").fetchone():
                return False
    for table, column in (("subjects", "dimensions"), ("label_sets", "labels")):
        garbled = f"CASE WHEN json_valid({column}) THEN json_type({column}) != 'object' ELSE 1 END"
        if table in tables and db.execute(f"SELECT 1 FROM {table} WHERE {garbled}").fetchone():
            return False
    return len(db.execute("SELECT id FROM ledger").fetchall()) == 1
