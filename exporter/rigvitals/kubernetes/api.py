"""The few calls to the API server that the sidecar makes, with its pod's service account."""

import json
import ssl
from pathlib import Path
from typing import Any
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

Json = dict[str, Any]
_TIMEOUT_S = 10
# A plain merge patch would replace all of a node's conditions, `Ready` among them.
_TYPES = {"PATCH": "application/strategic-merge-patch+json", "PUT": "application/json"}


class Api:
    def __init__(self, url: str, credentials: Path, dry_run: bool = False) -> None:
        self._url = url
        self._token = credentials / "token"
        self._dry_run = dry_run
        self.namespace = (credentials / "namespace").read_text().strip()
        context = ssl.create_default_context(cafile=credentials / "ca.crt")
        self._opener = build_opener(ProxyHandler({}), HTTPSHandler(context=context))

    def call(self, method: str, path: str, body: Json | None = None) -> Json:
        """Raise HTTPError for a refusal. The token is read each time, since the kubelet replaces it."""
        headers = {"Authorization": f"Bearer {self._token.read_text().strip()}"}
        request = Request(self._url + path + "?dryRun=All" * bool(body and self._dry_run), None, headers, method=method)
        if body:
            request.data = json.dumps(body).encode()
            request.add_header("Content-Type", _TYPES[method])
        with self._opener.open(request, timeout=_TIMEOUT_S) as response:
            reply: Json = json.load(response)
        return reply
