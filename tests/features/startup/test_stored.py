import pytest

from nodeagent.agent.core import Agent
from nodeagent.agent.settings import load_settings
from nodeagent.features.history import attach as history
from nodeagent.features.history.reader import Recording
from nodeagent.features.startup import attach as startup
from nodeagent.features.startup.tracker import KEPT_PODS
from tests.support.starting import T0, PodStory, container


class Run:
    """One run of an agent with a recording, whose monitor a test steps."""

    def __init__(self, settings, clock):
        self.clock, self.agent = clock, Agent(settings, [history.attach, startup.attach], {}, clock)
        self.recorder, self.monitor = self.agent.frame.services[0], self.agent.frame.services[-1]
        self.monitor.restore()

    def start_pod(self, name):
        story = PodStory(name, containers=[container(policy="Never")])
        self.monitor.pod_changed(story.bound())
        self.clock.advance(3)
        self.monitor.pod_changed(story.ready(self.clock.wall - T0))
        self.monitor.step()
        return story

    def get(self, path):
        self.agent.frame.sampler.sample()
        return self.agent.create_app().test_client().get(path)

    def stop(self):
        self.monitor.stop()
        self.recorder.start()
        self.recorder.stop()


@pytest.fixture
def begin(tree, tmp_path, api_server, clock):
    flags = {"host-root": tree.root, "state-dir": tmp_path, "kubeconfig": api_server.kubeconfig}
    settings = load_settings({name: str(value) for name, value in flags.items()}, {})
    return lambda: Run(settings, clock)


def test_records_survive_restarts_and_are_not_counted_again(begin):
    first = begin()
    first.monitor.pod_deleted(first.start_pod("gone").bound())
    web = first.start_pod("web")
    before = first.get("/api/v1/startup").json
    assert [pod["podRef"]["name"] for pod in before["pods"]] == ["web", "gone"]
    first.stop()

    second = begin()
    second.monitor.pods_listed([web.ready(6)])
    second.monitor.step()
    assert second.get("/api/v1/startup").json == before
    second.start_pod("new")
    assert 'nodeagent_pod_starts_total{outcome="measured"} 1.0\n' in second.get("/metrics").text
    second.stop()

    third = begin()
    assert [pod.pod_ref.name for pod in third.monitor.report().pods] == ["new", "web", "gone"]
    assert len(list(third.agent.frame.offered(Recording).notes("startups", 0, T0 + 99))) == 3
    third.stop()


def test_only_the_latest_readable_records_come_back(begin, caplog):
    run = begin()
    run.monitor.pod_deleted(run.start_pod("web").bound())
    run.get("/healthz")
    recording = run.agent.frame.offered(Recording)
    ((time_s, payload),) = recording.notes("startups", 0, T0 + 99)
    for number in range(KEPT_PODS + 5):
        recording.add_note("startups", time_s, payload.replace(b'"uid":"', b'"later":1,"uid":"%d-' % number))
    recording.add_note("startups", time_s, b"{}")
    uids = {pod.pod_ref.uid.partition("-")[0] for pod in run.monitor.stored.load()}
    assert uids == {str(number) for number in range(5, KEPT_PODS + 5)}
    assert "1 of the earlier pod starts can't be read" in caplog.text
    run.stop()
