"""Keeps one pod's plan, and works it out again only when more than a size has changed."""

from collections.abc import Mapping

from nodeagent.features.disk.plan import FinishedPlan, Places, PodPlan
from nodeagent.features.disk.readings import Needs, Readings
from nodeagent.features.disk.runtime_files import RuntimeFiles
from nodeagent.features.disk.volumes import PodVolumes, claim_names
from nodeagent.model.cluster import ApiPod
from nodeagent.model.snapshot import Pod
from nodeagent.model.storage import Claim
from nodeagent.sources.kube.claims import ClaimKey


class PodAccount:
    def __init__(self, readings: Readings, places: Places) -> None:
        self.claim_keys: list[ClaimKey] = []
        self._api: ApiPod | None = None
        self._readings = readings
        self._needs = Needs(readings)
        self._places = places
        self._volumes = PodVolumes()
        self._runtime_files = RuntimeFiles()
        self._finished: FinishedPlan | None = None
        self._inputs: tuple[list[str], dict[str, Claim], bool] | None = None
        self._plan: PodPlan | None = None

    def update(self, pod: Pod, claims: Mapping[ClaimKey, Claim], is_crio: bool) -> PodPlan:
        if pod.api is not self._api:
            self._api, self._plan = pod.api, None
            names = claim_names(pod.api) if pod.api else ()
            self.claim_keys = [(pod.namespace, name, pod.uid) for _, name in names]
        own_claims = {key[1]: claims[key] for key in self.claim_keys if key in claims}
        container_ids = [container.id for container in pod.containers]
        inputs = (container_ids, own_claims, is_crio)
        if self._plan is None or self._needs.is_outdated or inputs != self._inputs:
            self._plan = plan = PodPlan(
                pod, self._needs, self._places, self._volumes, own_claims, is_crio, self._runtime_files
            )
            self._finished = None
            self._needs.settle()
            if self._inputs is None or container_ids != self._inputs[0]:
                # These may be resting, and the kubelet adds to them before it starts a container.
                listings = plan.in_kubelet_root, plan.in_logs_dir, plan.volumes_listing, *plan.log_directories
                self._readings.measure_again(listings)
            self._inputs = inputs
        return self._plan

    def update_finished(self, api: ApiPod) -> FinishedPlan:
        """Returns the plan for a pod that the API lists as finished."""
        if self._finished is None or self._needs.is_outdated:
            self._plan, self._finished = (
                None,
                FinishedPlan(api, self._needs, self._places, self._runtime_files),
            )
            self._needs.settle()
        return self._finished

    def close(self) -> None:
        self._needs.settle()
