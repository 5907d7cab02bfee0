import os
import subprocess
import sys

import pytest

from nodeagent.sources.mount_changes import MountChanges

MOUNTS_BETWEEN_LOOKS = """
import subprocess, sys
from nodeagent.sources.mount_changes import MountChanges
changes = MountChanges(["/proc/self/mountinfo"])
seen = [changes.may_have_changed(), changes.may_have_changed()]
subprocess.run(["mount", "-t", "tmpfs", "none", sys.argv[1]], check=True)
print(*seen, changes.may_have_changed(), changes.may_have_changed())
"""


def test_a_new_mount_is_told_of_once(tmp_path):
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("did not run: a private mount namespace needs root")
    command = ["unshare", "--mount", sys.executable, "-c", MOUNTS_BETWEEN_LOOKS, tmp_path]
    assert subprocess.check_output(command, text=True).split() == ["True", "False", "True", "False"]


@pytest.mark.parametrize("exists", [True, False])
def test_a_table_that_cannot_be_watched_may_always_have_changed(tmp_path, exists):
    copy = tmp_path / "mountinfo"
    if exists:
        copy.write_text("1 0 254:0 / / rw - ext4 /dev/vda rw\n")
    changes = MountChanges(["/proc/self/mountinfo", os.fspath(copy)])
    assert [changes.may_have_changed(), changes.may_have_changed()] == [True, True]
