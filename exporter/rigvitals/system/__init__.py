"""What makes readings of the host and its workloads, from /proc, /sys, cgroups and the kubelet."""
