"""Attaches the recorder and its routes to the agent."""

from prometheus_client import Gauge

from nodeagent.agent.frame import Frame
from nodeagent.features.history.reader import Recording, recording_of
from nodeagent.features.history.recorder import Recorder
from nodeagent.features.history.routes import routes
from nodeagent.features.history.settings import FOLDER, RecordSettings
from nodeagent.features.history.storage.store import Store
from nodeagent.features.pods.reader import OomCounts


def attach(frame: Frame) -> None:
    """Records every Snapshot, offers the Recording to other features, and serves histories."""
    settings, source = frame.settings.of(RecordSettings), frame.health.source("recording")
    frame.routes.extend(routes(lambda: recording_of(frame), frame.clock))
    if not settings.max_size_bytes:
        source.absent("nothing is recorded, because --record-max-size is 0")
        return
    store = Store(frame.state_place(FOLDER), settings.max_size_bytes, settings.retention_s, frame.clock)
    recorder = Recorder(store, frame.settings.node.interval_s, source, frame.clock)
    ooms = frame.offered(OomCounts) or OomCounts()
    frame.sampler.subscribe(lambda snapshot: recorder.record(snapshot, ooms.latest), source)
    frame.services.insert(0, recorder)  # so that it stops last, after the features that give it notes
    frame.offer(Recording(store, frame.sampler.latest().node.name, recorder))

    size = Gauge("nodeagent_recording_bytes", "Disk space that the recording takes.", registry=frame.registry)
    size.set_function(lambda: store.size_bytes)
