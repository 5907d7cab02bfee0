"""Finds the nodes that a view must ask: those of a pod, of a label selector, or of the whole cluster."""

from collections.abc import Mapping
from http import HTTPStatus

import msgspec

from nodeagent.client.cluster.api import Api
from nodeagent.client.cluster.viewer import Viewer
from nodeagent.client.pod_choice import PodChoice
from nodeagent.errors import InputError, NodeAgentError
from nodeagent.sources.kube.client import KubeError

# A Node's status lists its images, and is most of its size.
_METADATA_ONLY = {
    "Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
}


class _Name(msgspec.Struct):
    name: str
    namespace: str


class _Spec(msgspec.Struct, rename="camel"):
    node_name: str = ""


class _Pod(msgspec.Struct):
    metadata: _Name
    spec: _Spec


class _NodeMetadata(msgspec.Struct):
    name: str
    labels: dict[str, str] = {}


class _Node(msgspec.Struct):
    metadata: _NodeMetadata


async def nodes_of_pods(api: Api, pods: PodChoice) -> set[str] | None:
    """Returns the nodes of the chosen pods, or None if they may be on any. It sets `pods.selected`."""
    if pods.selector:
        return await _nodes_of_selector(api, pods, pods.selector)
    if not pods.name or pods.is_of_the_past:
        return None
    try:
        pod = await api.get(_Pod, f"/api/v1/namespaces/{pods.namespace}/pods/{pods.name}")
    except KubeError as error:
        # A viewer may not read the pod, and an agent may remember one that is deleted.
        if error.status in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
            return None
        raise
    if not pod.spec.node_name:
        raise NodeAgentError(f"the pod {pods} is on no node yet; `kubectl describe pod` says why")
    return {pod.spec.node_name}


async def _nodes_of_selector(api: Api, pods: PodChoice, selector: str) -> set[str]:
    path = f"/api/v1/namespaces/{pods.namespace}/pods" if pods.namespace else "/api/v1/pods"
    where = f"in the namespace {pods.namespace}" if pods.namespace else "in any namespace"
    try:
        listed = await api.list(_Pod, path, {"labelSelector": selector})
    except KubeError as error:
        if error.status == HTTPStatus.BAD_REQUEST:
            raise InputError(f"--selector: {error}") from None
        if error.status == HTTPStatus.FORBIDDEN:
            remedy = "" if pods.namespace else "; give -n with a namespace in which you may"
            raise NodeAgentError(f"--selector needs the right to list pods{remedy}: {error}") from None
        raise
    placed = [pod for pod in listed if pod.spec.node_name]
    pods.selected = frozenset((pod.metadata.namespace, pod.metadata.name) for pod in placed)
    if not placed:
        raise NodeAgentError(
            f"no scheduled pod {where} matches {selector}; for the labels of nodes, give --node-selector"
        )
    return {pod.spec.node_name for pod in placed}


async def list_nodes(api: Api, viewer: Viewer, selector: str | None) -> dict[str, Mapping[str, str]]:
    """Returns each Node's labels. A user who may not list Nodes does it as the reader account."""
    path, params = "/api/v1/nodes", {"labelSelector": selector} if selector else {}
    try:
        try:
            nodes = await api.list(_Node, path, params, headers=_METADATA_ONLY)
        except KubeError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            token = await viewer.token_for_api_server()
            nodes = await api.list(_Node, path, params, token=token, headers=_METADATA_ONLY)
    except KubeError as error:
        if error.status == HTTPStatus.BAD_REQUEST:
            raise InputError(f"the selector of nodes: {error}") from None
        raise KubeError(f"the Nodes can't be listed: {error}", error.status) from None
    return {node.metadata.name: node.metadata.labels for node in nodes}
