"""Attaches the cost feature to the agent."""

from nodeagent.agent.frame import Frame
from nodeagent.features.cost.coster import Coster, Lookups, longest_billed_interval_s
from nodeagent.features.cost.ledger.books import Books
from nodeagent.features.cost.ledger.outbox import OutboxPolicy
from nodeagent.features.cost.metrics import StatsCostExporter
from nodeagent.features.cost.pricing.file import PricingFile
from nodeagent.features.cost.pubsub import PubsubPublisher
from nodeagent.features.cost.reader import NodePrices
from nodeagent.features.cost.report import Reporter
from nodeagent.features.cost.routes import routes
from nodeagent.features.cost.schema import encode_message
from nodeagent.features.cost.settings import CostSettings
from nodeagent.features.cost.worker import CostWorker
from nodeagent.model.snapshot import MissedPods
from nodeagent.sources.kube.namespaces import NamespaceSource


def attach(frame: Frame) -> None:
    """Prices each Snapshot, keeps the ledger, and serves and exports the costs."""
    settings, interval_s = frame.settings.of(CostSettings), frame.settings.node.interval_s
    health, registry, clock = frame.health, frame.registry, frame.clock
    sources = cost_source, pricing_source, ledger_source = [
        health.source(name) for name in ("cost", "pricing", "ledger")
    ]
    pricing = PricingFile(settings.pricing_file, pricing_source)
    frame.offer(NodePrices(lambda: pricing.current.table))

    topic_path = settings.topic_path()
    outbox = OutboxPolicy(encode_message, settings.pubsub_max_queued) if topic_path else None
    state_dir = frame.settings.state_directory()  # the ledger has always been at its top
    books = Books(state_dir, settings.retention_s, outbox, ledger_source, registry, clock)
    frame.services.append(books)
    if topic_path:
        frame.services.append(PubsubPublisher(topic_path, books, health.source("pubsub"), registry, clock))

    # A series must last from one cycle to the next.
    stats = StatsCostExporter(max(settings.series_expiry_s, 2 * interval_s), clock)
    frame.metrics.append(lambda snapshot: stats.render_in_pieces())

    has_api = frame.kube is not None
    coster = Coster(settings, interval_s, has_api, pricing, books, stats, cost_source, registry)
    coster.lookups = _look_up(frame)
    worker = CostWorker(coster)
    frame.sampler.subscribe(worker.offer, cost_source)
    frame.services.append(worker)  # last, so that its final write is made before the others stop

    node_name, longest_s = frame.sampler.latest().node.name, longest_billed_interval_s(interval_s)

    def missed_pods() -> MissedPods:
        return frame.sampler.latest_or_empty().missed_pods

    reporter = Reporter(node_name, has_api, books, pricing, sources, longest_s, clock, missed_pods)
    frame.routes.extend(routes(reporter))


def _look_up(frame: Frame) -> Lookups:
    if frame.kube is None:
        return Lookups()
    namespaces = NamespaceSource(frame.kube, frame.health)
    frame.cluster.subscribe(namespaces)
    frame.services.append(namespaces)
    # The disk feature fetches the claims of the node's pods already.
    claims = getattr(frame.collector.parts.get("storage"), "claims", None)
    return Lookups(lambda: claims.claims if claims else {}, lambda: namespaces.labels)
