"""/api/v1/disk/paths and the culprits, with the agent and its real disk process on a made-up node."""

import json

import pytest
from click.testing import CliRunner

from nodeagent.cli.main import cli
from nodeagent.features.disk import searches
from tests.support.disks import MIB, add_mount, fill, manifest_of, volume_dir
from tests.support.replay import differences
from tests.support.waiting import wait_for

PATHS = "/api/v1/disk/paths"


@pytest.fixture(autouse=True)
def no_wait_for_rates(monkeypatch):
    monkeypatch.setattr(searches, "_LONGEST_SETTLING_S", 0)


def search(agent, query):
    return wait_for(lambda: (reply := agent.client.get(f"{PATHS}?{query}")).status_code == 200 and reply.json)


def files(report):
    large = [use for use in report["paths"] if use["type"] == "file" and use["usedBytes"] >= MIB]
    return {use["path"]: use for use in large}


def hold_open(tree, pid, path, mount_id, command):
    tree.write(f"/proc/{pid}/comm", f"{command}\n")
    tree.write(f"/proc/{pid}/fdinfo/3", f"pos:\t0\nflags:\t0102001\nmnt_id:\t{mount_id}\n")
    tree.path(f"/proc/{pid}/fd").mkdir()
    tree.path(f"/proc/{pid}/fd/3").symlink_to(path)


def test_a_pods_files_have_the_paths_that_its_containers_see(tree, start, api_server):
    pod, other = tree.add_pod("web"), tree.add_pod("other")
    pid, logs = pod.members["app"].pid, f"/var/log/pods/default_web_{pod.uid}/app"
    scratch, parts, early = (volume_dir(pod, "empty-dir", name) for name in ("scratch", "parts", "early"))
    for path in (
        f"/var/lib/layers/{pid}/fs/tmp/core",
        f"{logs}/0.log",
        f"{scratch}/a/b/c",
        f"{parts}/mine/seen",
        f"{parts}/unseen",
        f"{early}/sub/by-init",
        "/srv/shared/dump",
        volume_dir(pod, "secret", "key") + "/secret",
        volume_dir(other, "empty-dir", "scratch") + "/others",
    ):
        fill(tree, path, 1)
    for source, point in ((scratch, "/cache"), (f"{parts}/mine", "/part"), ("/srv/shared", "/shared")):
        add_mount(tree, pid, source, point)
    manifest = manifest_of(pod, shared={"hostPath": {"path": "/srv/shared"}})
    mounts = [{"name": "early", "mountPath": "/setup/", "subPath": "sub"}]
    manifest["spec"]["initContainers"] = [{"name": "init", "volumeMounts": mounts}]
    api_server.put("pods", manifest)
    agent = start(kubeconfig=api_server.kubeconfig)
    agent.step_until(lambda: "shared" in agent.get("/api/v1/disk").text)
    found = files(search(agent, "pod=default/web"))
    assert {path: (use["kind"], use["name"], use.get("container")) for path, use in found.items()} == {
        "/tmp/core": ("rootfs", "app", "app"),
        f"{logs}/0.log": ("logs", "app", None),
        "/cache/a/b/c": ("emptydir", "scratch", "app"),
        "/part/seen": ("emptydir", "parts", "app"),
        f"{parts}/unseen": ("emptydir", "parts", None),
        "/setup/by-init": ("emptydir", "early", "init"),
        "/shared/dump": ("hostpath", "shared", "app"),
    }
    assert {path for path, use in found.items() if use.get("onHost")} == {f"{logs}/0.log", f"{parts}/unseen"}


def test_a_file_is_listed_once_with_the_process_that_writes_it(tree, start):
    pod = tree.add_pod("web")
    pid, scratch = pod.members["app"].pid, volume_dir(pod, "empty-dir", "scratch")
    fill(tree, f"{scratch}/out", 1)
    add_mount(tree, pid, scratch, tree.path(scratch))  # so that the descriptor's link leads to the real file
    hold_open(tree, pid, tree.path(f"{scratch}/out"), 70, "<b>writer")
    [use] = [
        use for use in search(start(), "namespace=default&pod=web")["paths"] if use["path"].endswith("/out")
    ]
    assert (use["pid"], use["command"], use["name"], use["usedBytes"]) == (pid, "<b>writer", "scratch", MIB)


def test_the_unexplained_is_what_no_pod_or_image_owns(tree, start):
    pod = tree.add_pod("web")
    add_mount(tree, pod.members["app"].pid, "/srv/volume", "/volume")
    for path in ("/srv/volume/f", volume_dir(pod, "empty-dir", "v") + "/f", "/var/lib/layers/image/fs/f"):
        fill(tree, path, 1)
    strays = {"/var/log/journal/id/system.journal": 2, "/home/dump": 3, "/var/log/pods/gone/0.log": 1}
    for path, mib in strays.items():
        fill(tree, path, mib)
    agent = start()
    report = search(agent, "unexplained=true")
    assert {path: use["usedBytes"] // MIB for path, use in files(report).items()} == strays
    [parts], [whole] = report["filesystems"], agent.get("/api/v1/disk").json["filesystems"]
    assert (parts["journalBytes"] // MIB, parts["filesBytes"] // MIB) == (2, 6)
    assert parts["filesBytes"] + parts["deletedBytes"] + parts["otherBytes"] == whole["unexplainedBytes"]
    assert parts["reservedBytes"] == whole["capacityBytes"] - whole["usedBytes"] - whole["availableBytes"]


def test_bad_and_surplus_requests_are_refused_and_an_unfinished_answer_says_so(tree, start, monkeypatch):
    for number in range(searches.MOST_SEARCHES + 1):
        tree.add_pod(f"web-{number}")
    agent = start()
    for query, status, words in [
        ("", 400, "give either"),
        ("path=/etc", 400, "give either"),
        ("pod=default/web-0&unexplained=true", 400, "give either"),
        ("unexplained=/etc", 400, "unexplained: "),
        ("pod=web-0", 400, "NAMESPACE/NAME"),
        ("pod=default/web-0&namespace=other", 400, "NAMESPACE/NAME"),
        ("pod=default/../../etc", 404, "has no pod"),
    ]:
        reply = agent.client.get(f"{PATHS}?{query}")
        assert (reply.status_code, words in reply.text) == (status, True), query
    monkeypatch.setattr(searches, "_LONGEST_SETTLING_S", 600)
    monkeypatch.setattr(searches, "WAITED_FOR_S", 600)
    monkeypatch.setattr(searches, "_is_settled", lambda found: False)
    *begun, refused = (
        agent.client.get(f"{PATHS}?pod=default/web-{n}") for n in range(searches.MOST_SEARCHES + 1)
    )
    assert {(reply.status_code, reply.json["complete"]) for reply in begun} == {(202, False)}
    assert refused.status_code == 429 and "Retry-After" in refused.headers


def test_only_an_owner_near_a_limit_has_its_culprit_named_and_nobody_has_to_ask(tree, start, api_server):
    near, limited, roomy = (tree.add_pod(name) for name in ("near", "limited", "roomy"))
    for pod, size_limit in ((near, "4Mi"), (roomy, "1Gi")):
        fill(tree, volume_dir(pod, "empty-dir", "data") + "/a/big", 3)
        api_server.put("pods", manifest_of(pod, data={"emptyDir": {"sizeLimit": size_limit}}))
    fill(tree, f"/var/lib/layers/{limited.members['app'].pid}/fs/tmp/core", 3)
    resources = {"limits": {"ephemeral-storage": "4Mi"}}
    api_server.put("pods", limited.manifest(containers=[{"name": "app", "resources": resources}]))
    agent = start(kubeconfig=api_server.kubeconfig)

    def culprits():
        owners = agent.get("/api/v1/disk").json["owners"]
        return {use["pod"]: use["culpritPath"] for use in owners if "culpritPath" in use}

    agent.step_until(lambda: culprits() == {"near": "/data/a/big", "limited": "/tmp/core"}, 0)
    tree.path(volume_dir(near, "empty-dir", "data") + "/a/big").unlink()
    agent.step_until(lambda: culprits() == {"limited": "/tmp/core"}, 30)


def test_the_past_has_rates_limits_and_culprits_but_no_paths(tree, start, api_server, tmp_path):
    pod = tree.add_pod("web")
    big = volume_dir(pod, "empty-dir", "data") + "/big"
    fill(tree, big, 1)
    api_server.put("pods", manifest_of(pod, data={"emptyDir": {"sizeLimit": "1Gi"}}))
    agent = start(kubeconfig=api_server.kubeconfig)

    def grows():
        with tree.path(big).open("ab") as file:
            file.write(bytes(MIB // 4))
        report = agent.get("/api/v1/disk").json
        return report["owners"][0].keys() >= {"growthBytesPerSecond", "nextLimit", "culpritPath"} and report

    served = agent.step_until(grows, 1)
    agent.step()
    assert differences(served, agent.get("/api/v1/disk", query_string={"at": served["time"]}).json) == []
    assert [agent.client.get(f"/api/v1/disk?at={at}").status_code for at in ("soon", "5d")] == [400, 404]
    agent.agent.stop()
    command = ["disk", "default/web", "--state-dir", str(tmp_path / "state")]
    done = CliRunner().invoke(cli, [*command, "--at", served["time"], "-o", "json"], catch_exceptions=False)
    assert differences(served, json.loads(done.stdout)) == [] and "paths aren't recorded" in done.stderr
    last = CliRunner().invoke(cli, command, catch_exceptions=False).stdout
    assert last.startswith("As recorded at ") and ": /data/big" in last
