"""The cap on tainted nodes, with no controller: a node needs one of a fixed number of Leases."""

from urllib.error import HTTPError
from urllib.parse import quote, urlencode

from rigvitals.kubernetes.api import Api, Json

LABEL = "rigvitals/taint-slot"


class Slots:
    def __init__(self, api: Api, group: str, node: str) -> None:
        self._api = api
        self._node = node
        self._path = f"/apis/coordination.k8s.io/v1/namespaces/{api.namespace}/leases"
        self._query = urlencode({"labelSelector": f"{LABEL}={group}"})
        self._may_hold = True

    def claim(self) -> bool:
        """A slot is never taken over by age: a node that is dead keeps its taint."""
        leases, self._may_hold = self._list(), True
        if self._node in map(_holder, leases):
            return True
        free = (lease for lease in sorted(leases, key=_holder) if not _holder(lease) or self._is_gone(_holder(lease)))
        return any(self._give(lease, self._node) for lease in free)

    def release(self) -> None:
        if self._may_hold:
            kept = [lease for lease in self._list() if _holder(lease) == self._node and not self._give(lease, "")]
            self._may_hold = bool(kept)

    def _list(self) -> list[Json]:
        return list(self._api.call("GET", f"{self._path}?{self._query}")["items"])

    def _give(self, lease: Json, holder: str) -> bool:
        """Of those who have read the same version, the API server lets one win."""
        try:
            self._api.call(
                "PUT", f"{self._path}/{lease['metadata']['name']}", lease | {"spec": {"holderIdentity": holder}}
            )
        except HTTPError as error:
            if error.code != 409:
                raise
            return False
        return True

    def _is_gone(self, node: str) -> bool:
        try:
            self._api.call("GET", f"/api/v1/nodes/{quote(node, safe='')}")
        except HTTPError as error:
            if error.code != 404:
                raise
            return True
        return False


def _holder(lease: Json) -> str:
    return lease.get("spec", {}).get("holderIdentity") or ""
