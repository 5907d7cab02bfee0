"""Says when the runtime's lists are due, if nothing on the node has asked for them."""

import math

from nodeagent.model.runtime import ContainerState, RuntimeView

# With the wait for the next turn, a list is never a minute old, which is when its images prove nothing.
AT_REST_EVERY_S = 45
# The runtime records a start or an exit some time after the cgroup has come or gone.
SETTLED_AFTER_S = 25


class ListingPace:
    """Has the lists asked for at every turn while they change, and seldom while they stand still."""

    def __init__(self) -> None:
        self._listed_s = self._changed_s = -math.inf

    def is_due(self, now_s: float) -> bool:
        return now_s - self._changed_s < SETTLED_AFTER_S or now_s - self._listed_s >= AT_REST_EVERY_S

    def note(self, old: RuntimeView, new: RuntimeView, now_s: float, *, was_wanted: bool) -> None:
        """Takes in a listing, and whether a change on the node asked for it."""
        self._listed_s = now_s
        has_changed = (old.containers, old.sandboxes, old.images) != (
            new.containers,
            new.sandboxes,
            new.images,
        )
        if was_wanted or has_changed or _may_change_unseen(new):
            self._changed_s = now_s


def has_lost_files(old: RuntimeView, new: RuntimeView) -> bool:
    """Returns whether the image filesystem has fewer files than before, as when an image is collected."""
    before, now = ((view.image_fs.inodes_used or 0) if view.image_fs else 0 for view in (old, new))
    return now < before


def _may_change_unseen(view: RuntimeView) -> bool:
    """Returns whether a container may start or end with no cgroup to show it, as under gVisor or Kata."""
    return any(sandbox.handler and sandbox.ready for sandbox in view.sandboxes.values()) or any(
        container.state == ContainerState.CREATED for container in view.containers.values()
    )
