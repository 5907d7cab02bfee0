"""The other end of TLS and of bearer tokens, for the views and the autoscaler. Mistakes are InputErrors."""

import ssl
from pathlib import Path

from nodeagent.server.pem import trust_ca
from nodeagent.server.token_file import read_tokens


def client_context(ca_file: Path | None, *, verify: bool) -> ssl.SSLContext:
    """With no CA, it trusts the system's."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif ca_file:
        trust_ca(context, ca_file)
    else:
        context.load_default_certs()
    return context


def bearer_headers(token_file: Path | None) -> dict[str, str]:
    """Call it for each request, because the token may be rotated."""
    return {"Authorization": f"Bearer {read_tokens(token_file)[0]}"} if token_file else {}
