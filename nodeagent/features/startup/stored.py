"""Keeps the records of started pods in the recording, so that they survive a restart of the agent."""

import logging
import math
from collections import deque
from collections.abc import Iterable

from nodeagent.client.loading import load_json
from nodeagent.errors import describe
from nodeagent.features.history.reader import Recording, RecordingError
from nodeagent.features.startup.model import StartedPod
from nodeagent.features.startup.schema import StartedPodSchema
from nodeagent.features.startup.tracker import KEPT_PODS

log = logging.getLogger(__name__)

_NOTES_OF_A_POD = 2  # at most: one while it is not Ready yet, and one when it is complete


class StoredStarts:
    """A note is an entry of /api/v1/startup's `pods`. A pod's later note replaces its earlier one."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._schema = StartedPodSchema()

    def save(self, pods: Iterable[StartedPod]) -> None:
        for pod in pods:
            self._recording.add_note("startups", pod.running_s, self._schema.to_json(pod))

    def load(self) -> list[StartedPod]:
        """Returns the latest records, oldest first. What can't be read is logged, and left out."""
        payloads: deque[bytes] = deque(maxlen=_NOTES_OF_A_POD * KEPT_PODS)
        try:
            payloads.extend(payload for _, payload in self._recording.notes("startups", 0, math.inf))
        except RecordingError as error:
            log.warning("earlier pod starts can't all be read: %s", describe(error))
        pods: dict[str, StartedPod] = {}
        unreadable = 0
        while payloads and len(pods) < KEPT_PODS:
            try:
                pod = load_json(StartedPodSchema, payloads.pop())
                pods.setdefault(pod.pod_ref.uid, pod)
            except ValueError:
                unreadable += 1
        if unreadable:
            log.warning("%d of the earlier pod starts can't be read by this version", unreadable)
        return sorted(pods.values(), key=lambda pod: pod.running_s)
