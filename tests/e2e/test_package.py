"""The package, installed with pip as a user would."""

import subprocess
import sys

import pytest

from tests.e2e import lab
from tests.support.waiting import wait_for


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_outside_the_checkout_it_serves_a_summary(origin, tmp_path):
    def run(*command):
        subprocess.run(command, check=True, cwd=tmp_path)

    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    requirement = f"git+file://{lab.ROOT}"
    if origin == "wheel":
        run("git", "clone", "--quiet", lab.ROOT, "source")
        run(*pip, "wheel", "--no-deps", "./source")
        (requirement,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    install = ["install", "--no-compile", "--constraint", lab.ROOT / "constraints.txt"]
    run(*pip, "--python", "venv/bin/python", *install, requirement)
    address = f"127.0.0.1:{lab.free_port()}"
    serve = [
        "env",
        "-C",
        tmp_path,
        "venv/bin/nodeagent",
        "serve",
        "--listen",
        address,
        "--state-dir",
        "state",
    ]
    agent = lab.Process("node-v1", serve, tmp_path / "log")
    try:
        wait_for(lambda: lab.answers(f"http://{address}/readyz"), 60, every_s=0.3)
        assert '"name":"throttled"' in lab.get(f"http://{address}/stats/summary")
        assert "containerd" in lab.get(f"http://{address}/")  # the template and the CRI descriptor are there
    finally:
        assert agent.stop() == 0
