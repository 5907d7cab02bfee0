"""network_loss."""

from collections.abc import Iterator
from typing import NamedTuple

from nodeagent.features.why.case import Case, PodSample, SocketSpan
from nodeagent.features.why.model import Finding, Unchecked
from nodeagent.features.why.trend import increase
from nodeagent.features.why.wording import duration
from nodeagent.sources.socket_counters import SocketCounters

_LEAST_OVERFLOWS = 3
_LEAST_LOST = 20  # packets, segments or datagrams
_DROPPED_RATIO = 0.01
_RETRANSMITTED_RATIO = 0.02
_YOUNG_S = 600  # until then, all that a pod has lost is recent


class _Loss(NamedTuple):
    summary: str
    evidence: str
    remedy: str


def check_loss(case: Case) -> Iterator[Finding | Unchecked]:
    pod = case.recent[-1].pod
    if pod.host_network:
        yield Unchecked(["network_loss"], "it has hostNetwork, so the counters are the whole node's")
        return
    losses: list[_Loss] = []
    totals = case.look.sockets_after if case.look else None
    if totals is None:
        cause = "its namespace can't be read" if case.look else case.why_no_look
        yield Unchecked(["network_loss"], f"retransmits and overflows are unknown, because {cause}")
    else:
        age_s = case.last.time_s - pod.started_s
        whole_life = SocketSpan(totals, age_s)
        span = whole_life if age_s <= _YOUNG_S else case.sockets
        losses += _of_sockets(span) if span else ()
        if not losses and (old := next(_of_sockets(whole_life), None)):
            advice = "Ask again in a minute, to see whether that goes on"
            yield Unchecked(
                ["network_loss"], f"the time of earlier losses is unknown. {old.evidence} {advice}"
            )
    losses += _of_interface(case)
    if losses:
        remedy = " ".join(dict.fromkeys(loss.remedy for loss in losses))
        yield Finding("network_loss", losses[0].summary, [loss.evidence for loss in losses], remedy, 0.5)


def sockets_moved(old: SocketCounters, new: SocketCounters) -> SocketCounters | None:
    """Returns the differences, or None if the pod has a new namespace."""
    moved = SocketCounters(*(after - before for before, after in zip(old, new, strict=True)))
    return moved if min(moved) >= 0 else None


def _of_sockets(span: SocketSpan) -> Iterator[_Loss]:
    moved, within = span.moved, f"in the last {duration(span.elapsed_s)}"
    if moved.listen_overflows >= _LEAST_OVERFLOWS:
        yield _Loss(
            "The pod drops connections, because it doesn't accept them fast enough.",
            f"A listen queue overflowed {moved.listen_overflows:,} times {within}.",
            "Add workers or replicas, or raise the server's backlog and net.core.somaxconn.",
        )
    resent, sent = moved.retransmitted_segments, moved.sent_segments + moved.retransmitted_segments
    if resent >= max(_LEAST_LOST, _RETRANSMITTED_RATIO * sent):
        yield _Loss(
            "The pod has to send TCP segments again.",
            f"{resent:,} of its {sent:,} TCP segments ({resent / sent:.0%}) were retransmits {within}.",
            "Check the peers that it calls, and the NetworkPolicies and the MTU on the way.",
        )
    if moved.udp_overflows >= _LEAST_LOST:
        yield _Loss(
            "The pod drops UDP datagrams, because it doesn't read them fast enough.",
            f"{moved.udp_overflows:,} datagrams found a receive buffer full {within}.",
            "Read the socket faster, or raise its buffer with SO_RCVBUF.",
        )


def _of_interface(case: Case) -> Iterator[_Loss]:
    def total(sample: PodSample, *fields: str) -> int | None:
        interface = sample.pod.network.primary if sample.pod.network else None
        return sum(getattr(interface, field) for field in fields) if interface else None

    lost = increase(
        case.recent, lambda each: total(each, "rx_dropped", "tx_dropped", "rx_errors", "tx_errors")
    )
    passed = increase(case.recent, lambda each: total(each, "rx_packets", "tx_packets"))
    if lost and passed and lost.amount >= max(_LEAST_LOST, _DROPPED_RATIO * passed.amount):
        yield _Loss(
            "The pod's network interface drops packets.",
            f"Its interface lost {lost.amount:,.0f} packets and passed {passed.amount:,.0f} "
            f"in {duration(lost.elapsed_s)}.",
            "Check the CNI plugin, the MTU and any bandwidth limit on the pod.",
        )
