"""Which filesystems and owners `nodeagent disk` shows, and in what order."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from nodeagent.client.fleet import Answer
from nodeagent.client.pod_choice import PodChoice
from nodeagent.features.disk.model import DiskReport, FilesystemUse, OwnerUse


class Choice(NamedTuple):
    pods: PodChoice
    sort: str = "bytes"

    def applied_to(self, report: DiskReport, limit: int | None = None) -> DiskReport:
        owners = [owner for owner in report.owners if self.pods.includes(owner.namespace, owner.pod)]
        if self.sort != "bytes":
            owners.sort(key=self.rank)
        return replace(report, owners=owners[:limit])

    def rank(self, owner: OwnerUse) -> tuple[int, ...]:
        """Returns a key by which the owner that comes first is least."""
        if self.sort == "growth":
            return by_growth(owner)
        return (-(owner.used_inodes if self.sort == "inodes" else owner.used_bytes),)

    def fullest_first(self, answers: Iterable[Answer[DiskReport]]) -> list[tuple[str, FilesystemUse]]:
        """Returns every node's filesystems, each after its node's name."""
        filesystems = [(node, use) for node, report in answers for use in report.filesystems]
        return sorted(filesystems, key=lambda each: -self._fullness(each[1]))

    def _fullness(self, use: FilesystemUse) -> float:
        if self.sort == "growth":
            return use.growth_bytes_per_s or 0
        return (inodes_ratio(use) or 0) if self.sort == "inodes" else full_ratio(use)


def by_growth(owner: OwnerUse) -> tuple[int, int]:
    return -(owner.growth_bytes_per_s or 0), -owner.used_bytes


def full_ratio(use: FilesystemUse) -> float:
    """Returns the share that df gives: space that is reserved for root is neither used nor free."""
    return use.used_bytes / max(1, use.used_bytes + use.available_bytes)


def inodes_ratio(use: FilesystemUse) -> float | None:
    return 1 - use.free_inodes / use.inodes if use.inodes and use.free_inodes is not None else None
