"""Turns the runtime's lists into a RuntimeView, asking for a status only when something changed state."""

from typing import Any

import msgspec
from grpclib import GRPCError, Status

from nodeagent.clock import Clock
from nodeagent.model.runtime import (
    ContainerState,
    RuntimeContainer,
    RuntimeFilesystem,
    RuntimeImage,
    RuntimeSandbox,
    RuntimeView,
)
from nodeagent.sources.cri.client import CriClient

_SANDBOX_READY = 0
_STATES = {state.value: state for state in ContainerState}


class _SandboxInfo(msgspec.Struct):
    """The one key that we take from a verbose status. The rest can hold secrets, and is never kept."""

    image: str | None = None


async def list_runtime(client: CriClient, name: str, old: RuntimeView, clock: Clock) -> RuntimeView:
    listed_s = clock.wall_s()
    # Containers first, so that each one's sandbox is in the list that follows.
    listed_containers = (await client.call("ListContainers")).containers
    listed_sandboxes = (await client.call("ListPodSandbox")).items
    containers = {item.id: await _container(client, item, old) for item in listed_containers}
    sandboxes = {item.id: await _sandbox(client, item, old) for item in listed_sandboxes}
    # cri-dockerd and some CRI-O set-ups answer for containers but not for images.
    images = await _call_or_none(client, "ListImages")
    view = RuntimeView(
        name=name,
        listed_s=listed_s,
        # The same objects as before, so that readers can see at once that nothing has changed.
        sandboxes=old.sandboxes if sandboxes == old.sandboxes else sandboxes,
        containers=old.containers if containers == old.containers else containers,
        images=_images(images.images, old, clock.wall_s()) if images else (),
    )
    return await with_filesystems(client, view)


async def with_filesystems(client: CriClient, view: RuntimeView) -> RuntimeView:
    """Returns the view with the runtime's latest figures for its filesystems."""
    filesystems = await _call_or_none(client, "ImageFsInfo")
    return msgspec.structs.replace(
        view,
        image_fs=_first_filesystem(filesystems.image_filesystems) if filesystems else None,
        container_fs=_first_filesystem(filesystems.container_filesystems) if filesystems else None,
    )


async def _container(client: CriClient, item: Any, old: RuntimeView) -> RuntimeContainer:
    state = _STATES.get(item.state, ContainerState.UNKNOWN)
    known = old.containers.get(item.id)
    if known and known.state == state:
        return known
    listed = RuntimeContainer(
        item.id,
        item.pod_sandbox_id,
        item.metadata.name,
        item.image.image,
        state,
        item.created_at,
        attempt=item.metadata.attempt,
    )
    reply = await _call_or_none(client, "ContainerStatus", id=item.id)
    if reply is None:
        return listed
    status = reply.status
    return msgspec.structs.replace(
        listed,
        image=status.image.image or listed.image,  # the list gives only the image's id
        started_ns=_time_ns(status.started_at),
        finished_ns=_time_ns(status.finished_at),
        reason=status.reason or None,
    )


def _time_ns(given_ns: int) -> int | None:
    """Returns the time, or None if it is unset. That is 0 in CRI, but cri-dockerd sends a negative one."""
    return given_ns if given_ns > 0 else None


async def _sandbox(client: CriClient, item: Any, old: RuntimeView) -> RuntimeSandbox:
    ready = item.state == _SANDBOX_READY
    known = old.sandboxes.get(item.id)
    if known and known.ready == ready:
        return known
    pod = item.metadata
    image = await _sandbox_image(client, item.id) if ready else None
    return RuntimeSandbox(
        item.id,
        pod.uid,
        pod.name,
        pod.namespace,
        ready,
        item.created_at,
        image,
        item.runtime_handler,
        pod.attempt,
    )


async def _sandbox_image(client: CriClient, sandbox_id: str) -> str | None:
    reply = await _call_or_none(client, "PodSandboxStatus", id=sandbox_id, verbose=True)
    try:
        return msgspec.json.decode(reply.info.get("info", ""), type=_SandboxInfo).image if reply else None
    except msgspec.DecodeError:
        return None


async def _call_or_none(client: CriClient, name: str, **fields: Any) -> Any:
    """Returns the reply, or None if the runtime refuses this one call, as for a removed container."""
    try:
        return await client.call(name, **fields)
    except GRPCError as error:
        if error.status in (Status.UNAVAILABLE, Status.DEADLINE_EXCEEDED):
            raise
        return None


def _images(items: Any, old: RuntimeView, now_s: float) -> tuple[RuntimeImage, ...]:
    # By id and names both: a new tag on old layers was still pulled just now.
    first_seen_s = {(image.id, image.names): image.first_seen_s for image in old.images}
    keys = [(item.id, (*sorted(item.repo_tags), *sorted(item.repo_digests))) for item in items]
    return tuple(RuntimeImage(*key, first_seen_s.get(key, now_s)) for key in keys)


def _first_filesystem(usages: Any) -> RuntimeFilesystem | None:
    if not usages:
        return None
    usage = usages[0]
    used_bytes, inodes_used = (
        getattr(usage, name).value if usage.HasField(name) else None for name in ("used_bytes", "inodes_used")
    )
    return RuntimeFilesystem(usage.timestamp, usage.fs_id.mountpoint, used_bytes, inodes_used)
