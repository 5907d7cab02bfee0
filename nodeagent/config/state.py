"""Where the agent keeps what must outlast a restart."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from nodeagent.config.declare import local_path, optional


def state_dir_setting() -> Path | None:
    """Declares --state-dir as a field of a settings dataclass."""
    return optional(
        "state-dir",
        local_path,
        "DIR",
        "Holds the recording, the cost ledger and the self-signed certificate. Default: STATE_DIRECTORY, "
        "else /var/lib/nodeagent for root, else ~/.local/state/nodeagent.",
    )


@dataclass(frozen=True)
class StateSettings:
    state_dir: Path | None = state_dir_setting()

    def directory(self) -> Path:
        """Returns --state-dir, or its default for this process."""
        return self.state_dir or default_state_dir(os.environ, os.geteuid() == 0)


def default_state_dir(environ: Mapping[str, str], is_root: bool) -> Path:
    if from_systemd := environ.get("STATE_DIRECTORY", "").partition(":")[0]:
        return Path(from_systemd)
    if is_root:
        return Path("/var/lib/nodeagent")
    # The XDG specification says to ignore a relative path.
    if (base := environ.get("XDG_STATE_HOME", "")).startswith("/"):
        return Path(base, "nodeagent")
    return Path(environ.get("HOME") or os.path.expanduser("~"), ".local/state/nodeagent")
