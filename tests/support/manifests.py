"""Renders deploy/ with kustomize and with Helm, without a cluster."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.docs import ROOT

DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm/nodeagent"
_LAB_TOOLS = Path(os.environ.get("LAB_TOOLS", "/opt/nodeagent-lab"))


def tool(name):
    """Returns the path of a program that `lab install-clients` installs, or else of the one on PATH."""
    found = shutil.which(name, path=_LAB_TOOLS / "clients/bin") or shutil.which(name)
    return found or pytest.skip(f"did not run: {name} is missing; use `tests/lab/lab install-clients`")


def by_name(text):
    """Returns the objects of a YAML stream by `Kind/name`."""
    found = [item for item in yaml.load_all(text, yaml.CSafeLoader) if item]
    objects = {f"{item['kind']}/{item['metadata']['name']}": item for item in found}
    assert len(objects) == len(found)
    return objects


def kustomize(directory):
    done = subprocess.run([tool("kubectl"), "kustomize", directory], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return by_name(done.stdout)


def run_helm_template(values, *flags, namespace="nodeagent", kubernetes="1.34.0"):
    command = [tool("helm"), "template", "nodeagent", CHART, "--namespace", namespace, "--values", "-"]
    command += ["--kube-version", kubernetes, *flags]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def helm_template(values, *flags, **options):
    done = run_helm_template(values, *flags, **options)
    assert done.returncode == 0, done.stderr
    return by_name(done.stdout)
