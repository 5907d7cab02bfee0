from nodeagent.sources.kube import claims
from nodeagent.sources.kube.connect import connect
from tests.support.waiting import wait_for


def test_a_claim_that_is_not_bound_yet_is_soon_read_again(api_server, health, monkeypatch):
    monkeypatch.setattr(claims, "_RETRY_S", 0.01)
    claim, key = {"spec": {"volumeName": "pv"}}, ("shop", "data", "uid")
    api_server.routes["GET", "/api/v1/namespaces/shop/persistentvolumeclaims/data"] = lambda _: (200, claim)
    source = claims.ClaimSource(connect(api_server.kubeconfig, {}), health)
    source.want(frozenset([key]))
    source.start()
    try:
        assert wait_for(lambda: source.claims.get(key)).capacity_bytes is None
        claim["status"] = {"capacity": {"storage": "1Ki"}}
        assert wait_for(lambda: source.claims[key].capacity_bytes) == 1024
    finally:
        source.stop()
