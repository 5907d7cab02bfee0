"""Moves durations into a histogram off the thread that measured them."""

import queue
import threading

from prometheus_client import CollectorRegistry, Counter, Histogram

_BUCKETS_S = (0.0005, 0.002, 0.01, 0.05, 0.25, 1, 5)


class BufferedRecorder:
    """Records durations without ever waiting. What doesn't fit the buffer is dropped and counted."""

    def __init__(self, registry: CollectorRegistry, buffer_size: int = 1000, interval_s: float = 15) -> None:
        self._durations = Histogram(
            "nodeagent_source_duration_seconds",
            "How long each read of a source took.",
            ["source", "status"],
            buckets=_BUCKETS_S,
            registry=registry,
        )
        self._dropped = Counter(
            "nodeagent_recorder_dropped_total",
            "Durations dropped because the recorder's buffer was full.",
            registry=registry,
        )
        self._buffer: queue.Queue[tuple[str, str, float]] = queue.Queue(buffer_size)
        self._interval_s = interval_s
        self._is_due = threading.Event()  # before the interval has passed
        self._is_stopping = False
        self._thread = threading.Thread(target=self._run, name="recorder", daemon=True)

    def observe(self, source: str, status: str, duration_s: float) -> None:
        try:
            self._buffer.put_nowait((source, status, duration_s))
        except queue.Full:
            self._dropped.inc()
        if 2 * self._buffer.qsize() >= self._buffer.maxsize:
            self._is_due.set()

    def flush(self) -> None:
        """Moves the buffered durations into the histogram.

        It takes at most one buffer's worth, so that a busy producer can't keep it going.
        """
        for _ in range(self._buffer.maxsize):
            try:
                source, status, duration_s = self._buffer.get_nowait()
            except queue.Empty:
                return
            self._durations.labels(source, status).observe(duration_s)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Returns once the thread has ended and the buffer is in the histogram."""
        self._is_stopping = True
        self._is_due.set()
        if self._thread.is_alive():
            self._thread.join()
        self.flush()

    def _run(self) -> None:
        while not self._is_stopping:
            self._is_due.wait(self._interval_s)
            self._is_due.clear()
            self.flush()
