"""Gives a running agent's verdicts."""

from nodeagent.agent.frame import Frame
from nodeagent.features.history.reader import Recording, recording_of
from nodeagent.features.why import past
from nodeagent.features.why.look import Watcher
from nodeagent.features.why.model import UnknownPodError, Verdict
from nodeagent.features.why.present import Present
from nodeagent.features.why.rereader import Rereader
from nodeagent.features.why.verdict import judge
from nodeagent.sources.host import HostRoot


class Explainer:
    """One thread at a time may use it."""

    def __init__(self, frame: Frame) -> None:
        self._frame, self._present = frame, None
        if hierarchy := frame.collector.hierarchy:
            parts = HostRoot(frame.settings.node.host_root), hierarchy, frame.clock
            self._present = Present(frame.sampler.latest, Watcher(*parts), Rereader(*parts), frame.clock)

    def now(self, namespace: str, name: str) -> Verdict:
        if self._present is None:
            raise UnknownPodError("this machine has no cgroups, and so no pods")
        return judge(self._present.case(namespace, name, self._frame.offered(Recording)))

    def at(self, namespace: str, name: str, at_s: float) -> Verdict:
        return judge(past.case_at(recording_of(self._frame), namespace, name, at_s))
