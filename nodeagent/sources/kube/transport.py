"""An HTTP client for one kubeconfig context. lightkube supplies TLS and the kinds of credentials."""

import binascii
import ipaddress
import json
import re
import ssl
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeVar

import httpx2
import msgspec
from lightkube.config import client_adapter, models
from lightkube.config.kubeconfig import SingleConfig

from nodeagent.sources.kube.kubeconfig import PATH_KEYS, Context
from nodeagent.userfile import read_text

T = TypeVar("T")

_EXEC_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")


def open_http(context: Context, environ: Mapping[str, str]) -> httpx2.Client:
    """Sends nothing. No message of its errors holds a secret."""
    cluster, user = context.cluster, context.user
    server = _server(cluster)
    for path in files_named(context):
        open(path).close()  # OpenSSL's own error doesn't name the file
    config = SingleConfig(
        "",
        models.Context(""),
        _convert(cluster | {"server": str(server)}, models.Cluster, "cluster"),
        _convert(_credentials(user), models.User, "user"),
    )
    proxy = cluster.get("proxy-url")
    params = client_adapter.ConnectionParams(trust_env=not bypasses_proxy(server.host, environ), proxy=proxy)
    try:
        http = client_adapter.Client(config, params)
    except binascii.Error:
        raise ValueError("a key that ends in -data holds something other than base64") from None
    except ssl.SSLError as error:
        raise ValueError(f"a certificate or its key is not usable: {error.reason or 'not PEM'}") from None
    except ImportError:
        raise ValueError("a SOCKS proxy needs the socksio package") from None
    if name := cluster.get("tls-server-name"):
        http.event_hooks["request"].append(lambda request: request.extensions.update(sni_hostname=str(name)))
    return http


def files_named(context: Context) -> list[str]:
    return [fields[key] for fields in (context.cluster, context.user) for key in PATH_KEYS if key in fields]


def _server(cluster: Mapping[str, Any]) -> httpx2.URL:
    if "server" not in cluster:
        raise ValueError("the cluster has no server")  # lightkube would try localhost:8080
    text = str(cluster["server"]).strip()
    with suppress(httpx2.InvalidURL):
        url = httpx2.URL(text if "://" in text else f"https://{text}")
        if url.scheme in ("http", "https") and url.host:
            return url
    raise ValueError("the cluster's server is not a URL such as https://10.0.0.1:6443")


def _credentials(user: dict[str, Any]) -> dict[str, Any]:
    if "as" in user:
        raise ValueError("the user has `as`, and impersonation is not supported")
    has_certificate = "client-certificate" in user or "client-certificate-data" in user
    if has_certificate and "client-key" not in user and "client-key-data" not in user:
        raise ValueError("the user has a client-certificate but no client-key")
    credentials = dict(user)
    if path := credentials.pop("tokenFile", None):
        credentials["token"] = read_text(path)
    if "token" in credentials:
        credentials["token"] = str(credentials["token"]).strip()
        # Checked here, since the HTTP library's complaint would print it.
        if not re.fullmatch(r"[!-~]+", credentials["token"]):
            raise ValueError(f"{path or 'the token'} is empty, or holds more than one word of ASCII")
    if isinstance(plugin := credentials.get("exec"), dict) and plugin.get("apiVersion") in _EXEC_VERSIONS:
        # lightkube knows only the beta, whose answer is the same. This variable tells a plugin which to give.
        info = {"kind": "ExecCredential", "apiVersion": plugin["apiVersion"], "spec": {"interactive": False}}
        env = [*(plugin.get("env") or ()), {"name": "KUBERNETES_EXEC_INFO", "value": json.dumps(info)}]
        credentials["exec"] = plugin | {"apiVersion": _EXEC_VERSIONS[1], "env": env}
    return credentials


def _convert(fields: Mapping[str, Any], model: type[T], kind: str) -> T:
    try:
        return msgspec.convert(fields, model)
    except msgspec.ValidationError as error:
        raise ValueError(f"the {kind}: {error}") from None


def bypasses_proxy(host: str, environ: Mapping[str, str]) -> bool:
    """What Go does and httpx doesn't: loopback is never proxied, and NO_PROXY can hold a range."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    for entry in (environ.get("NO_PROXY") or environ.get("no_proxy") or "").split(","):
        with suppress(ValueError):
            if address in ipaddress.ip_network(entry.strip(), strict=False):
                return True
    return address.is_loopback
