"""One request for advice: what the agents are asked, and what their answers come to."""

from collections.abc import Mapping, Sequence
from typing import Any

from nodeagent.client.fleet import Answers, Question
from nodeagent.features.rightsize.advice import Period, Rules, advise
from nodeagent.features.rightsize.autoscalers import Autoscalers
from nodeagent.features.rightsize.cluster_usage import ClusterUsage, Covered, PricedUsage
from nodeagent.features.rightsize.model import Advice
from nodeagent.model.times import format_time
from nodeagent.model.units import count_of


class Inquiry:
    def __init__(self, params: Mapping[str, str], is_of_fleet: bool) -> None:
        """`params` are those of /api/v1/usage."""
        self._params, self._is_of_fleet = params, is_of_fleet
        self._usage, self._autoscalers = ClusterUsage(), Autoscalers(params.get("namespace"))

    def question(self) -> Question[Covered]:
        from nodeagent.features.rightsize.schema import UsageReportSchema

        meanwhile = self._autoscalers.find if self._is_of_fleet else None
        return Question("usage", UsageReportSchema, self._usage.add, self._params, meanwhile=meanwhile)

    def found(self, containers: Sequence[str] = ()) -> list[PricedUsage]:
        """Returns the use of the containers with these names, or of all."""
        merged = self._usage.by_key.values()
        return [each for each in merged if not containers or each.usage.container in containers]

    def advice(self, answers: Answers[Covered], rules: Rules, containers: Sequence[str] = ()) -> Advice:
        """Returns the advice. At least one node must have answered."""
        nodes, covered = zip(*answers.answered, strict=True)
        period = Period(min(each.first_s for each in covered), max(each.last_s for each in covered))
        found = advise(self.found(containers), period, rules, self._autoscalers.by_workload)
        return Advice(*period, list(nodes), *found, self._warnings(answers))

    def _warnings(self, answers: Answers[Covered]) -> list[str]:
        warnings = []
        if not self._is_of_fleet:
            warnings.append(
                "Only this node's pods are counted, and autoscalers aren't checked; "
                "`nodeagent rightsize -A` does both."
            )
        elif self._autoscalers.problem:
            warnings.append(f"Autoscalers weren't checked: {self._autoscalers.problem}")
        if any(covered.is_estimated for _, covered in answers.answered):
            warnings.append(
                "Savings are estimates at default rates; give the agents your own with --pricing."
            )
        if unpriced := [node for node, covered in answers.answered if not covered.is_priced]:
            warnings.append(
                f"No prices match {count_of(len(unpriced), 'node')}, such as {unpriced[0]}, "
                "so their pods have no saving."
            )
        return warnings


def as_json(advice: Advice) -> dict[str, Any]:
    """Returns the document of `rightsize -o json`, with iterators for its long lists."""
    from nodeagent.features.rightsize.schema import RecommendationSchema, TooShortSchema

    return {
        "since": format_time(advice.first_s),
        "until": format_time(advice.last_s),
        "nodes": advice.nodes,
        "recommendations": map(RecommendationSchema().planned_dump, advice.recommendations),
        "tooLittleHistory": map(TooShortSchema().planned_dump, advice.too_short),
        "warnings": advice.warnings,
    }
