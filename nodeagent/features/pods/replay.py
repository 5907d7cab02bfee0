"""The pods' report of a past moment."""

from nodeagent.features.history.reader import Recording
from nodeagent.features.pods.model import PodReport
from nodeagent.features.pods.report import HISTORY_SAMPLES, report_of_samples


def report_at(recording: Recording, at_s: float | None) -> PodReport:
    """Returns what was served then, or with None last. Raises NoDataError and RecordingError."""
    moment = recording.moment_at(at_s, HISTORY_SAMPLES)
    return report_of_samples(moment.snapshot, moment.previous, moment.ooms, moment.cpu_rates)
