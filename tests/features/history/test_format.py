"""A recording of format 1 opens whole. Never change the files in format_1/: users have such files."""

import json
import math
import shutil
from pathlib import Path

import msgspec

from nodeagent.features.disk.report import report_disks
from nodeagent.features.disk.schema import DiskReportSchema
from nodeagent.features.history.query import HistoryQuery, read_history
from nodeagent.features.history.reader import open_recording
from nodeagent.features.history.schema import HistorySchema
from nodeagent.features.pods.replay import report_at
from nodeagent.features.pods.schema import PodReportSchema
from tests.support.recorded import MIDNIGHT_S

STORED = Path(__file__).parent / "format_1"


def all_it_says(recording):
    """The first three minutes have only their minutes, and the fourth its samples."""
    head, points = read_history(recording, HistoryQuery(MIDNIGHT_S, MIDNIGHT_S + 240, 5, "shop", "web-0000"))
    moments_s = MIDNIGHT_S + 100, MIDNIGHT_S + 230
    return {
        "history": HistorySchema().dump(msgspec.structs.replace(head, points=list(filter(None, points)))),
        "pods": [PodReportSchema().dump(report_at(recording, at_s)) for at_s in moments_s],
        "disk": [
            DiskReportSchema().dump(report_disks(recording.moment_at(at_s).snapshot)) for at_s in moments_s
        ],
        "use": json.loads(msgspec.json.encode(next(recording.hourly_use(0, math.inf, bool)))),
    }


def assert_includes(found, stored):
    """Later releases may say more."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_includes(found[key], value)
    elif isinstance(stored, list):
        assert len(found) >= len(stored)
        for pair in zip(found, stored, strict=False):
            assert_includes(*pair)
    else:
        assert found == stored


def test_a_copy_says_what_it_said_when_it_was_written():
    assert_includes(all_it_says(open_recording(STORED)), json.loads((STORED / "said.json").read_text()))


def test_an_agent_goes_on_with_it(recorded, tmp_path, clock):
    shutil.copytree(STORED / "recording", tmp_path / "state/recording")
    clock.advance(3600)
    run = recorded()
    run.run(120)
    assert run.source.report().state == "ok"
    assert_includes(all_it_says(run.recording), json.loads((STORED / "said.json").read_text()))
