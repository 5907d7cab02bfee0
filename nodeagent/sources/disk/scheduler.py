"""Runs the probes in turn, within a CPU budget, and goes on without any that blocks."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from operator import attrgetter

from nodeagent.errors import describe
from nodeagent.sources.disk.context import NotMeasuredError, Pause, Rest, SoFar, Steps
from nodeagent.sources.disk.protocol import Failure, Probe, Report, Request, Result

# CPU that may be spent at once after the start, so that the first answer is whole.
_FIRST_CREDIT_S = 1.0
_FIRST_CREDIT_LASTS_S = 30
# Unlike the time of day, CPU time takes a system call, which costs as much as a small probe.
_CPU_READ_EVERY_S = 0.005
# After so long in one step, another thread takes over the rest of the queue.
_STALL_S = 0.1
_STUCK_S = 2.0
_LONGEST_ROUND_S = 1.0
# A large job goes after the small ones, unless it has had no turn for so many rounds.
_LARGE_WAITS_ROUNDS = 4
# What keeps failing, such as a hostPath that is a socket, is tried less and less often.
_MOST_ROUNDS_SKIPPED = 5


class _Job:
    __slots__ = (
        "began_s",
        "failures",
        "id",
        "is_active",
        "is_large",
        "is_wanted",
        "probe",
        "rests_until_if_filling_s",
        "rests_until_s",
        "result",
        "round",
        "served",
        "steps",
    )

    def __init__(self, job_id: int, probe: Probe) -> None:
        self.id = job_id
        self.probe = probe
        self.is_wanted = True  # it has been neither removed nor added afresh
        self.is_active = False  # it is queued or running
        self.steps: Steps | None = None
        self.result: Result | None = None
        self.served = 0  # the number of its last step among all jobs' steps
        self.began_s: float | None = None  # while a measurement is under way
        self.is_large = False  # its last measurement took several steps
        self.round = 0  # that of its last step
        self.failures = 0  # in a row
        self.rests_until_s = 0.0  # for ever, once its result is final
        self.rests_until_if_filling_s = math.inf


class _Runner:
    """What one thread is doing."""

    __slots__ = ("step",)

    def __init__(self) -> None:
        self.step: tuple[_Job, float] | None = None  # its latest job, and when that step began


class Scheduler:
    """Runs rounds on other threads, which may outlast them. Only the caller's thread adds or drops jobs."""

    def __init__(self, start: Callable[[Probe], Steps], budget_cores: float, interval_s: float) -> None:
        self._start = start
        self._budget_cores = budget_cores
        self._round_cpu_s = budget_cores * interval_s
        self._cpu_limit_s = time.process_time() + _FIRST_CREDIT_S
        self._started_s = self._refilled_s = time.monotonic()
        self._has_budget, self._cpu_due_s = True, 0.0
        self._reserve_s = 0.0  # of the budget, which work between rounds must leave for the next
        self._jobs: dict[int, _Job] = {}
        self._queue: deque[_Job] = deque()
        self._runners: set[_Runner] = set()
        self._steps = self._round = 0
        self._round_began_s = 0.0
        self._confirmed: deque[int] = deque()  # the jobs whose results stood when this round looked
        self._outbox: deque[tuple[int, float, Result | None]] = deque()

    def run_round(self, request: Request) -> Report:
        # What was confirmed after the last report is older than this round, though not than the last one.
        while self._confirmed:
            self._outbox.append((self._confirmed.popleft(), self._round_began_s, None))
        began_s = self._round_began_s = time.monotonic()
        for job_id in (*request.removed, *request.added):
            if dropped := self._jobs.pop(job_id, None):
                dropped.is_wanted = False
        self._jobs |= {job_id: _Job(job_id, probe) for job_id, probe in request.added.items()}
        self._refill(began_s)
        measure_all = request.measure_all
        self._round += measure_all
        due = [
            job
            for job in self._jobs.values()
            if job.rests_until_s <= began_s
            and (not job.served or (measure_all and (not job.failures or self._is_retried(job))))
        ]
        self._reserve_s = 0.0
        if request.hurried and not measure_all:
            due += [job for job in self._jobs.values() if job.served and job.probe in request.hurried]
            self._reserve_s = self._round_cpu_s / 2
        # Whoever has waited longest goes first, so what the budget left out last time is not left out again.
        due.sort(key=attrgetter("served"))
        if any(map(attrgetter("is_large"), due)):
            starved = self._round - _LARGE_WAITS_ROUNDS
            due.sort(key=lambda job: job.is_large and job.round > starved)
        # A probe that was removed and added again may still have its first call outstanding.
        if running := {job.probe for job, _ in self._steps_under_way()}:
            due = [job for job in due if job.probe not in running]
        for job in due:
            if not job.is_active and job.rests_until_s <= began_s:
                job.is_active = True
                self._queue.append(job)
        self._supervise(began_s + _LONGEST_ROUND_S)
        return self._report(began_s)

    def shorten_rests(self) -> None:
        """Ends each rest as early as it allows, so that what fills a filesystem is soon found."""
        for job in self._jobs.values():
            if job.rests_until_if_filling_s < job.rests_until_s and not job.is_active:
                job.rests_until_s = job.rests_until_if_filling_s

    def _is_retried(self, job: _Job) -> bool:
        return self._round - job.round > min(job.failures // 3, _MOST_ROUNDS_SKIPPED)

    def _refill(self, now_s: float) -> None:
        used_s = time.process_time()
        earned_s = (now_s - self._refilled_s) * self._budget_cores
        # Debt is capped, so that a burst of new pods does not stop the other measurements.
        refilled_s = max(self._cpu_limit_s, used_s - self._round_cpu_s / 2) + earned_s
        credit_s = self._cpu_limit_s if now_s - self._started_s < _FIRST_CREDIT_LASTS_S else 0
        self._cpu_limit_s = max(credit_s, min(refilled_s, used_s + self._round_cpu_s))
        self._refilled_s, self._cpu_due_s = now_s, 0.0

    def _supervise(self, deadline_s: float) -> None:
        """Returns when this round's work is done. A thread that is slow or blocked is left behind."""
        while self._queue and time.monotonic() < deadline_s:
            runner = threading.Thread(target=self._drain, daemon=True)
            runner.start()
            steps = None
            while runner.is_alive() and steps != self._steps and time.monotonic() < deadline_s:
                steps = self._steps
                runner.join(_STALL_S)
        while self._is_busy() and time.monotonic() < deadline_s:
            time.sleep(_STALL_S / 2)

    def _steps_under_way(self) -> list[tuple[_Job, float]]:
        return [step for runner in self._runners.copy() if (step := runner.step)]

    def _blocked(self) -> set[Probe]:
        stuck_since_s = time.monotonic() - _STUCK_S
        return {job.probe for job, since_s in self._steps_under_way() if since_s < stuck_since_s}

    def _is_busy(self) -> bool:
        if not (self._queue or self._runners):
            return False
        blocked = self._blocked()
        return any(job.is_active and job.probe not in blocked for job in self._jobs.values())

    def _drain(self) -> None:
        self._runners.add(runner := _Runner())
        try:
            self._run_queue(runner)
        finally:
            self._runners.discard(runner)

    def _run_queue(self, runner: _Runner) -> None:
        """Advances each queued job by a step, and queues it again while it has more to do in this round."""
        queue, monotonic_s = self._queue, time.monotonic
        while True:
            try:
                job = queue.popleft()
            except IndexError:
                return
            if (now_s := monotonic_s()) >= self._cpu_due_s:
                self._has_budget = time.process_time() < self._cpu_limit_s - self._reserve_s
                self._cpu_due_s = now_s + _CPU_READ_EVERY_S
            if not job.is_wanted or (job.served and not self._has_budget):
                job.is_active = False
                continue
            job.served = self._steps = self._steps + 1
            job.round = self._round
            runner.step = job, now_s
            try:
                if job.steps is None:
                    job.steps = self._start(job.probe)
                outcome = next(job.steps, None)
            except Exception as error:  # noqa: BLE001 - the agent is told, and the probe starts afresh
                job.steps, outcome = None, _failure(error)
            runner.step = None
            is_same = outcome is job.result and outcome is not None and not (job.failures or job.began_s)
            if is_same and now_s >= self._round_began_s:  # by far the most usual
                self._confirmed.append(job.id)
                job.is_large = job.is_active = False
            elif self._note(job, outcome, job.began_s or now_s):
                queue.append(job)
            else:
                job.is_active = False

    def _note(self, job: _Job, outcome: Result | Pause | SoFar | Rest | None, began_s: float) -> bool:
        """Records a step's outcome, and returns whether the job has more to do in this round."""
        if isinstance(outcome, Rest):
            job.rests_until_s, job.rests_until_if_filling_s, outcome = outcome
            if outcome is None:
                return False
        if outcome is None:
            job.steps = job.result = None
            job.rests_until_s = job.rests_until_if_filling_s = math.inf
        elif outcome is Pause.WORKING or isinstance(outcome, SoFar):
            job.began_s, job.is_large = began_s, True
            if isinstance(outcome, SoFar):
                self._post(job, began_s, outcome.usage)
            return True
        elif not isinstance(outcome, Pause):
            job.began_s, job.is_large = None, job.began_s is not None
            job.failures = job.failures + 1 if isinstance(outcome, Failure) else 0
            self._post(job, began_s, outcome)
        return False

    def _post(self, job: _Job, began_s: float, result: Result) -> None:
        is_same = result is job.result or result == job.result
        self._outbox.append((job.id, began_s, None if is_same else result))
        job.result = result

    def _report(self, round_began_s: float) -> Report:
        blocked = self._blocked()
        stuck = [job.id for job in self._jobs.values() if job.probe in blocked] if blocked else []
        report = Report([], {}, {}, stuck, self._is_busy(), time.process_time())
        while self._confirmed:
            report.verified.append(self._confirmed.popleft())
        while self._outbox:
            job_id, began_s, result = self._outbox.popleft()
            report.verified.append(job_id)
            if result is not None:
                report.changed[job_id] = result
            if began_s < round_began_s:
                report.began_ago_s[job_id] = round_began_s - began_s
        return report


def _failure(error: Exception) -> Failure:
    if isinstance(error, FileNotFoundError | NotADirectoryError | NotMeasuredError):
        return Failure("absent", describe(error))
    return Failure("denied" if isinstance(error, PermissionError) else "error", describe(error))
