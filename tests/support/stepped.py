"""The whole agent in this process, sampling only when a test says so."""

from prometheus_client.parser import text_string_to_metric_families

from nodeagent.agent.core import Agent
from nodeagent.agent.features import FEATURES
from nodeagent.agent.settings import load_settings
from tests.support.waiting import wait_for


def samples_of(text):
    """Prometheus text as {name: [(labels, value)]}. A series that is given twice fails the test."""
    found, seen = {}, set()
    for sample in (sample for family in text_string_to_metric_families(text) for sample in family.samples):
        series = sample.name, frozenset(sample.labels.items())
        assert series not in seen, sample
        seen.add(series)
        found.setdefault(sample.name, []).append((sample.labels, sample.value))
    return found


class SteppedAgent:
    def __init__(self, host_root, state_dir, clock, **flags):
        flags = {"host_root": host_root, "state_dir": state_dir, "node_name": "node"} | flags
        settings = load_settings({name.replace("_", "-"): str(value) for name, value in flags.items()}, {})
        self.agent, self.clock = Agent(settings, FEATURES, {}, clock), clock
        self.frame = self.agent.frame
        self.client = self.agent.create_app().test_client()
        for service in self.frame.services:
            service.start()
        wait_for(lambda: "starting" not in (self.state("cri"), self.state("api")))
        self.step(0)

    def state(self, source):
        return self.frame.health.source(source).report().state

    def step(self, seconds=5):
        self.clock.advance(seconds)
        self.frame.sampler.sample()
        assert self.state("sampler") == "ok", self.frame.health.source("sampler").report()
        return self

    def step_until(self, condition, seconds=5):
        return wait_for(lambda: self.step(seconds) and condition())

    def measure_disks(self):
        assert self.frame.collector.storage.wait_until_measured(20)
        return self.step()

    def get(self, path, **options):
        reply = self.client.get(path, **options)
        assert reply.status_code == 200, reply.text
        return reply

    def summary(self):
        return self.get("/stats/summary").json

    def pods(self):
        return {pod["podRef"]["name"]: pod for pod in self.summary()["pods"]}

    def container(self, pod="web", name="app"):
        return next(found for found in self.pods()[pod]["containers"] if found["name"] == name)

    def series(self, path):
        return samples_of(self.get(path).text)
