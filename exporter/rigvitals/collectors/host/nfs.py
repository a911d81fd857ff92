"""The calls of the NFS client and of the NFS server."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from rigvitals.metrics.catalog.node_network import Nfs, Nfsd
from rigvitals.metrics.model import Metric, Sample
from rigvitals.system.files import is_whole, read_line

# The methods in the order of a line's counts, spelt as node_exporter spells them. It has no series for a `-`.
_V2 = (
    "GetAttr SetAttr Root Lookup ReadLink Read WrCache Write Create Remove Rename Link SymLink "
    "MkDir RmDir ReadDir FsStat"
)
_V3 = (
    "GetAttr SetAttr Lookup Access ReadLink Read Write Create MkDir SymLink MkNod Remove RmDir Rename Link ReadDir "
    "ReadDirPlus FsStat FsInfo PathConf Commit"
)
_CLIENT_V4 = (  # node_exporter gives LayoutGet the count of GetDeviceInfo and the reverse, so those two are left out
    "Null Read Write Commit Open OpenConfirm OpenNoattr OpenDowngrade Close Setattr FsInfo Renew SetClientID "
    "SetClientIDConfirm Lock Lockt Locku Access Getattr Lookup LookupRoot Remove Rename Link Symlink Create Pathconf "
    "StatFs ReadLink ReadDir ServerCaps DelegReturn GetACL SetACL FsLocations ReleaseLockowner Secinfo FsidPresent "
    "ExchangeID CreateSession DestroySession Sequence GetLeaseTime ReclaimComplete - - "
    "LayoutCommit LayoutReturn SecinfoNoName TestStateID FreeStateID GetDeviceList BindConnToSession DestroyClientID "
    "Seek Allocate DeAllocate LayoutStats Clone"
)
_SERVER_V4 = (  # by the operation's number in RFC 7530
    "- - - Access Close Commit Create DelegPurge DelegReturn GetAttr GetFH Link Lock Lockt Locku Lookup LookupRoot "
    "Nverify Open OpenAttr OpenConfirm OpenDgrd PutFH - - Read ReadDir ReadLink Remove Rename Renew RestoreFH SaveFH "
    "SecInfo SetAttr SetClientID SetClientIDConfirm Verify Write RelLockOwner"
)
_CLIENT = {"proc2": f"Null {_V2}", "proc3": f"Null {_V3}", "proc4": _CLIENT_V4}
_SERVER = {"proc2": f"- {_V2}", "proc3": f"- {_V3}", "proc4ops": _SERVER_V4}

Lines = Mapping[str, Sequence[tuple[Metric, tuple[str, ...], int]]]


def collect_client(net: str) -> Iterator[Sample]:
    return _read(f"{net}/rpc/nfs", Nfs.LINES, Nfs.REQUESTS, _CLIENT)


def collect_server(net: str) -> Iterator[Sample]:
    return _read(f"{net}/rpc/nfsd", Nfsd.LINES, Nfsd.REQUESTS, _SERVER)


def _read(path: str, lines: Lines, requests: Metric, methods: Mapping[str, str]) -> Iterator[Sample]:
    for line in (read_line(path) or "").split("\n") if os.access(path, os.F_OK) else ():
        key, *counts = line.split(" ")
        for metric, labels, at in lines.get(key, ()):
            if at < len(counts) and is_whole(counts[at]):
                yield metric, labels, int(counts[at])
        if key in methods and all(map(is_whole, counts)):
            for at, labels in _calls(methods[key], key[4]):  # a kernel that is too old for a method has never called it
                yield requests, labels, int(counts[at]) if at < len(counts) else 0


@cache
def _calls(methods: str, version: str) -> list[tuple[int, tuple[str, str]]]:
    """The first number of a line says how many follow."""
    return [(at, (method, version)) for at, method in enumerate(methods.split(), 1) if method != "-"]
