import uuid
from pathlib import Path

import pytest

from tests.e2e import lab
from tests.support.waiting import wait_for

# A parallel stage starts with the long files, so that it doesn't end with one of them running alone.
# xdist at once queues a second file behind those with a single test, so two short ones come next.
_FILE_ORDER = (
    *("test_daemonset", "test_openapi", "test_autoscale", "test_churn", "test_cost", "test_disk"),
    *("test_stats", "test_pod_list", "test_web"),
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if hasattr(config, "workerinput"):
        places = {name: place for place, name in enumerate(_FILE_ORDER)}
        items.sort(key=lambda item: places.get(item.path.stem, len(places)))
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.e2e)
            item.add_marker(pytest.mark.timeout(1800))


@pytest.fixture(scope="session", autouse=True)
def running_lab():
    if not lab.is_up():
        pytest.skip("did not run: the lab is not up; use `make e2e`")


@pytest.fixture(params=["node-v1", pytest.param("node-v2", marks=pytest.mark.vm)])
def node(request):
    """Runs the test on each node."""
    return request.param


@pytest.fixture
def namespace():
    """A namespace of the test's own. Its pods are gone before the next test starts."""
    name = f"test-{uuid.uuid4().hex[:8]}"
    lab.kubectl("create", "namespace", name)
    accounts = f"/api/v1/namespaces/{name}/serviceaccounts"
    wait_for(lambda: lab.read_api(accounts)["items"], 120, "the default service account", 0.1)
    yield name
    lab.kubectl("delete", "namespace", name, "--wait=false")
    lab.kubectl("-n", name, "delete", "deployments,statefulsets,replicasets,pods", "--all", "--timeout=180s")


@pytest.fixture
def start_agent(tmp_path):
    """Starts an agent and waits until it is ready. Its log is printed if the test fails."""
    agents = []

    def start(*flags, node="node-v1", api=True):
        agents.append(lab.Agent(node, flags, tmp_path / f"agent-{len(agents)}.log", api))
        return agents[-1].wait_until_ready()

    yield start
    for agent in agents:
        agent.stop()
        print(agent.log.read_text())


@pytest.fixture
def crowd():
    lab.run_lab("crowd")
    yield
    lab.kubectl("delete", "deployment", "crowd", "--cascade=foreground", "--timeout=300s")
