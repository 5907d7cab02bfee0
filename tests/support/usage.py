"""Made-up answers of /api/v1/usage."""

from collections import Counter

from nodeagent.features.history.model import ContainerFacts, ContainerUse, Declared, cpu_bucket
from nodeagent.features.rightsize.model import Prices, UsageReport
from nodeagent.features.rightsize.schema import UsageReportSchema
from nodeagent.features.rightsize.usage import NodeUsage
from tests.support.recorded import HOUR_S, MIB, MIDNIGHT_S

GENEROUS = Declared(200, None, 256 * MIB, None)
PRICES = Prices(0.04, 0.005, False)


def hour(number=0, cores=(0.03,) * 720, start_cores=(), peak_mib=40, throttled=0, oom_kills=0, **facts):
    """Returns an hour of the container `app` in a pod of the Deployment shop/web, unless `facts` differ."""
    usual = {"uid": "a", "namespace": "shop", "pod": "web-a", "container": "app", "pod_started_s": MIDNIGHT_S}
    usual |= {"workload_kind": "Deployment", "workload_name": "web", "declared": GENEROUS}
    first_s, samples = (
        MIDNIGHT_S + number * HOUR_S,
        [Counter(map(cpu_bucket, each)) for each in (cores, start_cores)],
    )
    last_s = first_s + 5 * (len(cores) + len(start_cores))
    return ContainerUse(
        ContainerFacts(**usual | facts),
        first_s,
        last_s,
        5,
        *samples,
        peak_mib * MIB,
        1000,
        throttled,
        oom_kills,
    )


def hours(count=4, **options):
    return [hour(number, **options) for number in range(count)]


def usage_json(node, uses, prices=PRICES):
    usage = NodeUsage()
    for use in uses:
        usage.add(use)
    first_s, last_s = min(use.first_s for use in uses), max(use.last_s for use in uses)
    return UsageReportSchema().to_json(
        UsageReport(node, first_s, last_s, prices, list(usage.by_key.values()))
    )
