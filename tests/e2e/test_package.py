"""The package, installed with pip as a user would."""

import subprocess
import sys

import pytest

from tests.e2e import lab
from tests.e2e.tunnel import tunnel_to
from tests.support.browser import chromium, section, settled, tab
from tests.support.waiting import wait_for


def pods_on_the_page(url):
    with tunnel_to(url) as near, chromium() as browser, tab(browser) as page:
        page.goto(f"{near}/ui/#?pods.all=1")
        return section(settled(page), "Pods").inner_text()


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_outside_the_checkout_it_serves_a_summary_and_the_pages(origin, tmp_path):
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
        assert "zoo-node-v1/throttled" in pods_on_the_page(f"http://{address}")
    finally:
        assert agent.stop() == 0
