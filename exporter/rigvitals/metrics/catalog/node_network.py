"""The host's network stack and NFS, under node_exporter's names. Each class holds the metrics of one collector."""

from rigvitals.metrics.model import Counter, Gauge, Template

_CPU = ("cpu",)
_CALL = ("method", "proto")


class Arp:
    ENTRIES = Gauge("node_arp_entries", "IPv4 neighbours that the interface knows or is asking for.", ("device",))


class Bonding:
    MEMBERS = Gauge("node_bonding_slaves", "Interfaces in the bond.", ("master",))
    ACTIVE = Gauge("node_bonding_active", "Those of them whose link is up.", ("master",))


class Conntrack:
    ENTRIES = Gauge("node_nf_conntrack_entries", "Connections that are being tracked.")
    LIMIT = Gauge("node_nf_conntrack_entries_limit", "How many can be tracked before packets are dropped.")
    COLUMNS = {  # they count since boot, but node_exporter has them as gauges
        column: Gauge(f"node_nf_conntrack_stat_{column}", help)
        for column, help in {
            "found": "Lookups that found a connection.",
            "invalid": "Packets that could not be tracked.",
            "ignore": "Packets that were tracked already.",
            "insert": "Connections put into the table.",
            "insert_failed": "Connections that could not be put in.",
            "drop": "Packets dropped because tracking failed.",
            "early_drop": "Connections evicted from a full table.",
            "search_restart": "Lookups begun again because the table changed.",
        }.items()
    }


class Netstat:
    FIELD = Template("untyped", "node_netstat_<field>", "<field> from the kernel's protocol statistics.")


class Sockstat:
    FIELD = Template("gauge", "node_sockstat_<field>", "<field> from the kernel's socket statistics.")


class Softnet:
    COLUMNS = {  # of /proc/net/softnet_stat
        0: Counter("node_softnet_processed_total", "Packets that the CPU handled.", _CPU),
        1: Counter("node_softnet_dropped_total", "Packets dropped because its backlog was full.", _CPU),
        2: Counter("node_softnet_times_squeezed_total", "Times that it ran out of budget with packets left.", _CPU),
        8: Counter("node_softnet_cpu_collision_total", "Times that another CPU held the transmit lock.", _CPU),
        9: Counter("node_softnet_received_rps_total", "Times that another CPU woke it to handle packets.", _CPU),
        10: Counter("node_softnet_flow_limit_count_total", "Packets dropped by the limit for one flow.", _CPU),
        11: Gauge("node_softnet_backlog_len", "Packets that wait in its backlog.", _CPU),
    }


class UdpQueues:
    BYTES = Gauge("node_udp_queues", "Bytes of kernel memory that queued datagrams hold.", ("ip", "queue"))


class Nfs:
    REQUESTS = Counter("node_nfs_requests_total", "Calls that the client made, by protocol version.", _CALL)
    _PACKETS = Counter("node_nfs_packets_total", "Packets sent and received.", ("protocol",))
    LINES = {  # of /proc/net/rpc/nfs: each metric with its labels and its column
        "net": (
            (_PACKETS, ("udp",), 1),
            (_PACKETS, ("tcp",), 2),
            (Counter("node_nfs_connections_total", "TCP connections made."), (), 3),
        ),
        "rpc": (
            (Counter("node_nfs_rpcs_total", "Remote calls made."), (), 0),
            (Counter("node_nfs_rpc_retransmissions_total", "Calls that had to be sent again."), (), 1),
            (Counter("node_nfs_rpc_authentication_refreshes_total", "Refreshes of a call's credentials."), (), 2),
        ),
    }


class Nfsd:
    REQUESTS = Counter("node_nfsd_requests_total", "Calls that the server took, by protocol version.", _CALL)
    _PACKETS = Counter("node_nfsd_packets_total", "Packets sent and received.", ("proto",))
    _ERRORS = Counter(
        "node_nfsd_rpc_errors_total", "Calls refused for their format, credentials or client.", ("error",)
    )
    LINES = {  # of /proc/net/rpc/nfsd
        "rc": (
            (Counter("node_nfsd_reply_cache_hits_total", "Repeated calls answered from the cache."), (), 0),
            (Counter("node_nfsd_reply_cache_misses_total", "Calls whose reply was not in the cache."), (), 1),
            (Counter("node_nfsd_reply_cache_nocache_total", "Calls whose reply needs no caching."), (), 2),
        ),
        "fh": ((Counter("node_nfsd_file_handles_stale_total", "Calls for a file that was gone."), (), 0),),
        "io": (
            (Counter("node_nfsd_disk_bytes_read_total", "Bytes read for clients."), (), 0),
            (Counter("node_nfsd_disk_bytes_written_total", "Bytes written for clients."), (), 1),
        ),
        "th": ((Gauge("node_nfsd_server_threads", "The server's threads."), (), 0),),
        "ra": (
            (Gauge("node_nfsd_read_ahead_cache_size_blocks", "The size of the read-ahead cache."), (), 0),
            (Counter("node_nfsd_read_ahead_cache_not_found_total", "Misses of the read-ahead cache."), (), 11),
        ),
        "net": (
            (_PACKETS, ("udp",), 1),
            (_PACKETS, ("tcp",), 2),
            (Counter("node_nfsd_connections_total", "TCP connections accepted."), (), 3),
        ),
        "rpc": (
            (Counter("node_nfsd_server_rpcs_total", "Remote calls taken."), (), 0),
            (_ERRORS, ("fmt",), 2),
            (_ERRORS, ("auth",), 3),
            (_ERRORS, ("cInt",), 4),
        ),
        "wdeleg_getattr": ((REQUESTS, ("WdelegGetattr", "4"), 0),),
    }
