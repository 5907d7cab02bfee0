"""Installs deploy/ in the lab, as a user would."""

import json
import shutil

import yaml

from nodeagent import __version__
from tests.e2e import lab
from tests.e2e.image import built_tag
from tests.support.certificates import client_context
from tests.support.waiting import wait_for


def nodes():
    return [node["metadata"]["name"] for node in lab.read_api("/api/v1/nodes")["items"]]


def token_of(namespace, account, *rules):
    """Returns a new service account's token. Each rule is the flags of `kubectl create clusterrole`."""
    lab.kubectl("-n", namespace, "create", "serviceaccount", account)
    for number, rule in enumerate(rules):
        role = f"{namespace}-{account}-{number}"
        lab.kubectl("create", "clusterrole", role, *rule.split())
        binding = [f"--clusterrole={role}", f"--serviceaccount={namespace}:{account}"]
        lab.kubectl("create", "clusterrolebinding", role, *binding)
        lab.kubectl("label", "clusterrole,clusterrolebinding", role, f"test-namespace={namespace}")
    return lab.kubectl("-n", namespace, "create", "token", account).strip()


def delete_roles(namespace):
    lab.kubectl("delete", "clusterroles,clusterrolebindings", "-l", f"test-namespace={namespace}")


class DaemonSet:
    def __init__(self, directory, tag):
        self.directory = shutil.copytree(lab.ROOT / "deploy", directory / "deploy")
        self._tag = tag

    def choose(self, *components):
        """Changes the image's name, and uncomments the components."""
        text = (lab.ROOT / "deploy/kustomization.yaml").read_text()
        text = text.replace("registry.example.com", "lab.test").replace(f'"{__version__}"', f'"{self._tag}"')
        for name in components:
            text = text.replace(f"# - components/{name}", f"  - components/{name}")
        (self.directory / "kustomization.yaml").write_text(text)

    def apply(self, *components):
        self.choose(*components)
        lab.kubectl("apply", "-k", self.directory)

    def delete(self):
        self.choose()
        print(lab.kubectl("-n", "nodeagent", "logs", "-l", _SELECTOR, "--prefix", "--tail=50", check=False))
        lab.kubectl("delete", "-k", self.directory, "--timeout=600s")

    def ready_pod(self, node):
        """The name of the node's pod, once it runs the latest template."""

        def current():
            daemonset = lab.read_api("/apis/apps/v1/namespaces/nodeagent/daemonsets/nodeagent")
            generation = daemonset["metadata"]["annotations"]["deprecated.daemonset.template.generation"]
            selector = f"{_SELECTOR},pod-template-generation={generation}"
            pods = lab.pods_in("nodeagent", labelSelector=selector, fieldSelector=f"spec.nodeName={node}")
            if not pods:  # the rollout would first wait for the slow node
                stale = f"{_SELECTOR},pod-template-generation!={generation}"
                where = f"--field-selector=spec.nodeName={node}"
                lab.kubectl("-n", "nodeagent", "delete", "pods", "-l", stale, where)
            return pods and pods[0]["metadata"]["name"]

        name = wait_for(current, 300, f"a pod on {node}", 2)
        lab.wait_until_ready("nodeagent", name, timeout_s=850)
        return name

    def execute(self, node, *command, **options):
        return lab.kubectl("-n", "nodeagent", "exec", self.ready_pod(node), "--", *command, **options)


def private_copy(deploy, namespace, port, on_nodes, *components):
    """Returns the objects of a copy of deploy/, with names, a port and state that no other install has."""
    base = yaml.safe_load((deploy / "kustomization.yaml").read_text())
    image = {"name": "nodeagent", "newName": "lab.test/nodeagent", "newTag": built_tag()}
    base |= {"namespace": namespace, "images": [image], "components": [f"components/{c}" for c in components]}
    (deploy / "kustomization.yaml").write_text(json.dumps(base))
    built = yaml.safe_load_all(lab.kubectl("kustomize", deploy).replace("10355", str(port)))
    objects = [item for item in built if item["kind"] != "Namespace"]
    for item in objects:
        if item["kind"].startswith("Cluster"):
            for named in filter(None, (item["metadata"], item.get("roleRef"))):
                named["name"] += f"-{namespace}"
        elif item["kind"] in ("DaemonSet", "Deployment"):
            pod = item["spec"]["template"]["spec"]
            if len(on_nodes) == 1:
                pod["nodeSelector"] = {"kubernetes.io/hostname": on_nodes[0]}
            pod["volumes"] = [
                {"name": "state", "emptyDir": {}} if volume["name"] == "state" else volume
                for volume in pod["volumes"]
            ]
    return objects


def get(node, path, token=None, ca_file=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return lab.get(f"https://{lab.NODE_IPS[node]}:10355{path}", headers, tls=client_context(ca_file))


_SELECTOR = "app.kubernetes.io/name=nodeagent"
