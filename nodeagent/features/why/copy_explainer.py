"""Gives verdicts from a copied recording."""

from nodeagent.features.history.reader import Recording
from nodeagent.features.why.model import UnknownPodError, Verdict
from nodeagent.features.why.past import case_at, last_case
from nodeagent.features.why.verdict import judge


class CopyExplainer:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording

    def now(self, namespace: str, name: str) -> Verdict:
        """Judges the pod by its last samples."""
        recording = self._recording
        if case := last_case(recording, namespace, name, recording.moment_at(None).snapshot.time_s):
            return judge(case)
        problem = f"the recording of {recording.node} has no pod {namespace}/{name} in its last day"
        raise UnknownPodError(f"{problem}; --at reaches further back")

    def at(self, namespace: str, name: str, at_s: float) -> Verdict:
        return judge(case_at(self._recording, namespace, name, at_s))
