"""Finds the workloads whose HorizontalPodAutoscaler targets a share of their requests."""

from typing import Any

import msgspec

from nodeagent.client.fleet import Fleet
from nodeagent.errors import NodeAgentError
from nodeagent.features.rightsize.advice import Workload


class _Name(msgspec.Struct):
    name: str
    namespace: str = ""
    kind: str = ""


class _Spec(msgspec.Struct, rename="camel"):
    scale_target_ref: _Name
    metrics: list[dict[str, Any]] = []


class _Autoscaler(msgspec.Struct):
    metadata: _Name
    spec: _Spec


class Autoscalers:
    def __init__(self, namespace: str | None) -> None:
        self.by_workload: dict[Workload, str] = {}
        self.problem: str | None = "the API server gave no list in time"  # why they are unknown
        self._path = (
            f"/apis/autoscaling/v2{f'/namespaces/{namespace}' if namespace else ''}/horizontalpodautoscalers"
        )

    async def find(self, fleet: Fleet) -> None:
        try:
            listed = await fleet.list_objects(_Autoscaler, self._path)
        except NodeAgentError as error:
            self.problem = str(error)
            return
        self.problem = None
        for each in listed:
            sources = [
                metric.get("resource") or metric.get("containerResource") or {}
                for metric in each.spec.metrics
            ]
            if any((source.get("target") or {}).get("type") == "Utilization" for source in sources):
                target = each.spec.scale_target_ref
                workload = each.metadata.namespace, target.kind, target.name
                self.by_workload[workload] = f"The HorizontalPodAutoscaler {each.metadata.name}"
