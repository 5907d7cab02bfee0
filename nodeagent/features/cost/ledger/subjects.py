"""Finds or adds the ledger's row for each subject, with its labels."""

import hashlib
import json
import sqlite3
from collections.abc import Mapping
from typing import NamedTuple

from nodeagent.features.cost.items import Subject

_KEY = "pod_uid, workload, dimensions, label_set, namespace_label_set"
_KEEP = "DO UPDATE SET last_hour_s = excluded.last_hour_s WHERE last_hour_s < excluded.last_hour_s"
_ADD_SUBJECT = f"""
    INSERT INTO subjects ({_KEY}, namespace, pod, last_hour_s) VALUES (?, ?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT ({_KEY}) {_KEEP}
"""
_FIND_SUBJECT = f"SELECT id FROM subjects WHERE ({_KEY}) = (?, ?, ?, ?, ?)"
_ADD_LABELS = f"INSERT INTO label_sets VALUES (?, ?, ?) ON CONFLICT (id) {_KEEP}"


class Stored(NamedTuple):
    id: int
    last_hour_s: int
    namespace_labels: str | None


def store_subjects(
    db: sqlite3.Connection,
    last_hours_s: Mapping[Subject, int],
    labels_by_namespace: Mapping[str, str | None],
    committed: Mapping[Subject, Stored],
) -> dict[Subject, Stored]:
    """Writes the subjects in the open transaction, but for those that the last commit left as they are."""
    stored = {}
    for subject, hour_s in last_hours_s.items():
        namespace_labels, known = labels_by_namespace.get(subject.namespace), committed.get(subject)
        if known is None or known.last_hour_s != hour_s or known.namespace_labels != namespace_labels:
            label_sets = [_label_set(db, labels, hour_s) for labels in (subject.labels, namespace_labels)]
            key = (subject.pod_uid, subject.workload, json.dumps(dict(subject.dimensions)), *label_sets)
            db.execute(_ADD_SUBJECT, (*key, subject.namespace, subject.pod, hour_s))
            known = Stored(db.execute(_FIND_SUBJECT, key).fetchone()[0], hour_s, namespace_labels)
        stored[subject] = known
    return stored


def _label_set(db: sqlite3.Connection, labels: str | None, hour_s: int) -> int:
    if labels is None:
        return 0
    set_id = int.from_bytes(hashlib.blake2b(labels.encode(), digest_size=8).digest(), signed=True)
    db.execute(_ADD_LABELS, (set_id, labels, hour_s))
    return set_id
