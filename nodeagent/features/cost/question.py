"""What `cost report` asks, in the words of an agent's route."""

from typing import NamedTuple

from msgspec.structs import replace

from nodeagent.client.fleet import Answers, NoReportError, Question
from nodeagent.features.cost.days import Days
from nodeagent.features.cost.grouping import DAY, Choice
from nodeagent.features.cost.labels import parse_selector
from nodeagent.features.cost.period import AskedPeriod, is_whole_hours, local_minute
from nodeagent.features.cost.report import CostReport, Unanswered, add_up
from nodeagent.features.cost.schema import CostReportSchema
from nodeagent.model.times import format_precise_time


def keys_for_focus(by: str) -> str:
    """Adds `day`, since each charge of FOCUS has a period within one month."""
    return by if _has_day(by) else f"{by},{DAY}"


def explained(error: str) -> str:
    """Adds the remedy to an agent's refusal of `by`, if the keys that it lists are the first release's."""
    is_old = (
        "by: " in error
        and " is not one of: namespace" in error
        and "label:KEY" not in error.split("one of")[-1]
    )
    return f"{error}; the agent is too old for several keys, day, labels and -o focus" if is_old else error


def _has_day(by: str) -> bool:
    return DAY.name in (key.strip() for key in by.lower().split(","))


class CostQuestion(NamedTuple):
    period: AskedPeriod
    by: str
    strategy: str
    namespace: str | None
    selector: str | None
    now_s: float

    def days(self) -> Days:
        return self.period.days(self.now_s)

    def choice(self) -> Choice:
        selector = parse_selector(self.selector) if self.selector else ()
        return Choice(self.period.from_s, self.period.to_s, self.namespace, selector, self.days())

    def parameters(self) -> dict[str, str]:
        parameters = {"by": self.by, "strategy": self.strategy} | self._narrowing()
        if self.period.span_s is not None:
            parameters["since"] = f"{self.period.span_s:f}"
        if _has_day(self.by):
            parameters["utcOffsets"] = str(self.days())
        return parameters

    def for_fleet(self) -> Question[CostReport]:
        return Question("cost", CostReportSchema, self.checked, self.parameters())

    def added_up(self, answers: Answers[CostReport]) -> CostReport:
        """Adds up a fleet's answers, of which there must be at least one."""
        unanswered = [Unanswered(each.target.name, each.error) for each in answers.unanswered]
        return add_up([answer.report for answer in answers.answered], unanswered)

    def checked(self, report: CostReport) -> CostReport:
        """Returns the report, unless its agent ignored a parameter, as the first release does."""
        if report.from_s is None and self._narrowing():
            raise NoReportError(
                "version",
                "the agent is too old for --from, --to, -n and -l; upgrade it, or give --since an age",
            )
        return report

    def annotated(self, report: CostReport) -> CostReport:
        """Adds a note if the report's period is not the one that the user named."""
        is_as_named = self.period.span_s is not None or is_whole_hours(self.period, self.now_s)
        if is_as_named or report.from_s is None or report.to_s is None:
            return report
        period = f"from {local_minute(report.from_s)} to {local_minute(report.to_s)}"
        note = f"Costs are kept by whole hours of UTC, so the period was widened: it is {period}."
        return replace(report, notes=[note, *(report.notes or ())])

    def describe_pods(self) -> str:
        return f" in {self.namespace}" * bool(self.namespace) + f" with {self.selector}" * bool(self.selector)

    def _narrowing(self) -> dict[str, str]:
        from_s, to_s, span_s = self.period
        given = {
            "from": format_precise_time(from_s) if span_s is None else None,
            "to": None if to_s is None else format_precise_time(to_s),
            "namespace": self.namespace,
            "selector": self.selector,
        }
        return {name: value for name, value in given.items() if value}
