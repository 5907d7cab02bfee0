"""Deletes the ledger's oldest hours, judging their age by what was recorded after them.

A wall clock that is a year ahead looks the same as an agent that was stopped for a year, so the wall clock
never decides what is deleted. The ledger's own record does, and it holds across restarts.
"""

import math
import sqlite3

from nodeagent.features.cost.pricing.table import US_PER_HOUR, US_PER_S

# A clock that keeps jumping opens new hours with little billed time in them. Restarts take a little too.
_LEAST_BILLED_SHARE = 0.9
# However little was billed in them, the ledger holds no more than this many times the retention's hours.
_MOST_HOURS_FACTOR = 2
# Expiry goes by whole hours, and waits for a write, which may be an hour away.
_USUAL_DELAY_S = 2 * 3600


def expire_oldest_hour(db: sqlite3.Connection, retention_s: float, keep_from_hour_s: float) -> bool:
    """Deletes the oldest hour in the open transaction if it is due, and returns whether it did."""
    hour_s = _oldest_hour_s(db)
    if hour_s is None or hour_s >= keep_from_hour_s:
        return False
    end_s = hour_s + 3600
    later_hours, later_billed_us = db.execute(
        "SELECT count(DISTINCT start_us / ?), total(billed_us) FROM periods WHERE start_us >= ?",
        (US_PER_HOUR, end_s * US_PER_S),
    ).fetchone()
    kept_hours = math.ceil(retention_s / 3600)
    is_billed_enough = later_billed_us >= _LEAST_BILLED_SHARE * retention_s * US_PER_S
    if later_hours <= kept_hours * (1 if is_billed_enough else _MOST_HOURS_FACTOR):
        return False
    db.execute("DELETE FROM periods WHERE start_us < ?", (end_s * US_PER_S,))
    db.execute("DELETE FROM costs WHERE hour_s < ?", (end_s,))
    db.execute("DELETE FROM subjects WHERE last_hour_s < ?", (end_s,))
    db.execute("DELETE FROM label_sets WHERE last_hour_s < ?", (end_s,))
    db.execute("DELETE FROM claims WHERE end_us <= ?", (end_s * US_PER_S,))
    db.execute("UPDATE claims SET start_us = :end WHERE start_us < :end", {"end": end_s * US_PER_S})
    return True


def overdue_hour_s(db: sqlite3.Connection, now_s: float, retention_s: float) -> int | None:
    """Returns the oldest hour if the wall clock says that it should be gone."""
    hour_s = _oldest_hour_s(db)
    is_overdue = hour_s is not None and hour_s + 3600 + _USUAL_DELAY_S < now_s - retention_s
    return hour_s if is_overdue else None


def _oldest_hour_s(db: sqlite3.Connection) -> int | None:
    start_us: int | None = db.execute("SELECT min(start_us) FROM periods").fetchone()[0]
    return None if start_us is None else start_us // US_PER_HOUR * 3600
