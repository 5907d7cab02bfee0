"""A ledger with weeks of history, written by bulk SQL in a few seconds."""

from contextlib import closing

from nodeagent.features.cost.ledger.file import LedgerFile

_POD_KINDS = (
    "(SELECT 'cpu' AS kind UNION ALL SELECT 'memory' UNION ALL SELECT 'usage' UNION ALL SELECT 'weighted')"
)
_STATEMENTS = f"""
    CREATE TEMP TABLE numbers (n INTEGER PRIMARY KEY);

    WITH RECURSIVE up(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM up WHERE n < max(:hours, :steady + :short))
    INSERT INTO numbers SELECT n FROM up;

    INSERT INTO periods
    SELECT (:first_s + n * 3600) * 1000000, (:first_s + n * 3600 + 3600) * 1000000, 3600000000, 0
    FROM numbers WHERE n < :hours;

    UPDATE ledger SET billed_until_us = (:first_s + :hours * 3600) * 1000000;

    INSERT INTO subjects (id, pod_uid, namespace, pod, workload, dimensions, last_hour_s)
    VALUES (1, '', '', '', '', '{{}}', :first_s + (:hours - 1) * 3600);

    INSERT INTO subjects (id, pod_uid, namespace, pod, workload, dimensions, last_hour_s)
    SELECT 2 + n, printf('%08x-0000-4000-8000-%012x', n, n), namespace,
        printf('%s-7d9f8b6c5d-%05x', workload, n), workload,
        printf('{{"namespace": "%s", "workload": "%s"}}', namespace, workload),
        :first_s + 3600 * iif(n < :steady, :hours - 1, (n - :steady) / :short_an_hour)
    FROM (
        SELECT n, 'team-' || (n % 10) AS namespace,
            iif(n < :steady, 'service-' || (n % 40), 'nightly-export-' || (n % 20)) AS workload
        FROM numbers WHERE n < :steady + :short
    );

    INSERT INTO costs (hour_s, subject, kind, microcents, waste_microcents)
    SELECT :first_s + n * 3600, 1, column1, column2, NULL
    FROM numbers, (VALUES ('idle', 20000000), ('node', 43891200)) WHERE n < :hours;

    INSERT INTO costs (hour_s, subject, kind, microcents, waste_microcents)
    SELECT :first_s + n * 3600, id, kind, 100000 + id * 997 + n, iif(kind = 'usage', id * 101, NULL)
    FROM numbers CROSS JOIN subjects CROSS JOIN {_POD_KINDS}
    WHERE n < :hours AND id BETWEEN 2 AND :steady + 1;

    INSERT INTO costs (hour_s, subject, kind, microcents, waste_microcents)
    SELECT last_hour_s, id, kind, 2000 + id * 7919 % 5003, iif(kind = 'usage', id % 1009, NULL)
    FROM subjects CROSS JOIN {_POD_KINDS} WHERE id > :steady + 1
"""


def fill_ledger(state_dir, now_s, days=62, steady_pods=110, short_pods_a_minute=2):
    """Begins a ledger in `state_dir` that is billed without a gap until the start of `now_s`'s hour."""
    hours, short_an_hour = round(days * 24), round(short_pods_a_minute * 60)
    sizes = {
        "first_s": (int(now_s // 3600) - hours) * 3600,
        "hours": hours,
        "steady": steady_pods,
        "short": short_an_hour * hours,
        "short_an_hour": short_an_hour,
    }
    with closing(LedgerFile(state_dir)) as file, file.db as db:
        db.execute("PRAGMA cache_size = -65536")
        for statement in _STATEMENTS.split(";"):
            db.execute(statement, sizes)
