-- From format 1 to format 2, described in docs/cost.md. It runs in one transaction, for a new ledger too.
-- Ledgers in this format exist, so it is never edited.
PRAGMA user_version = 2;

ALTER TABLE ledger ADD COLUMN format_1_until_us INTEGER;
UPDATE ledger SET format_1_until_us = billed_until_us;

-- The id is a hash of the labels, which saves an index that would hold them all a second time.
CREATE TABLE label_sets (
    id INTEGER PRIMARY KEY,
    labels TEXT NOT NULL,
    last_hour_s INTEGER NOT NULL
);

-- SQLite can't change a UNIQUE constraint in place. The ids stay, so no row of costs is rewritten.
CREATE TABLE labelled_subjects (
    id INTEGER PRIMARY KEY,
    pod_uid TEXT NOT NULL,
    namespace TEXT NOT NULL,
    pod TEXT NOT NULL,
    workload TEXT NOT NULL,
    dimensions TEXT NOT NULL,
    last_hour_s INTEGER NOT NULL,
    label_set INTEGER NOT NULL DEFAULT 0,  -- 0 if the labels are unknown
    namespace_label_set INTEGER NOT NULL DEFAULT 0,
    UNIQUE (pod_uid, workload, dimensions, label_set, namespace_label_set)
);
INSERT INTO labelled_subjects SELECT *, 0, 0 FROM subjects;
DROP TABLE subjects;
ALTER TABLE labelled_subjects RENAME TO subjects;

ALTER TABLE costs ADD COLUMN cpu_microcents INTEGER;
ALTER TABLE costs ADD COLUMN memory_microcents INTEGER;
ALTER TABLE costs ADD COLUMN gpu_microcents INTEGER;
ALTER TABLE costs ADD COLUMN cpu_requested_us INTEGER;
ALTER TABLE costs ADD COLUMN cpu_used_us INTEGER;
ALTER TABLE costs ADD COLUMN cpu_charged_us INTEGER;
ALTER TABLE costs ADD COLUMN memory_requested_kib_s INTEGER;
ALTER TABLE costs ADD COLUMN memory_used_kib_s INTEGER;
ALTER TABLE costs ADD COLUMN memory_charged_kib_s INTEGER;
ALTER TABLE costs ADD COLUMN gpu_charged_us INTEGER;

CREATE TABLE claims (
    end_us INTEGER NOT NULL,
    volume TEXT NOT NULL,
    start_us INTEGER NOT NULL,
    subject INTEGER NOT NULL REFERENCES subjects,
    claim TEXT NOT NULL,
    storage_class TEXT NOT NULL,
    size_bytes INTEGER NOT NULL,
    microcents_per_month INTEGER,
    PRIMARY KEY (end_us, volume)
) WITHOUT ROWID;
