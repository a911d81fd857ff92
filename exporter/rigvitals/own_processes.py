"""How our helper processes are told from a job's own, by whichever process of ours measures that job."""

AGENT_THREAD = "rigvitals-agent"  # the kernel's name for the thread that `run --where` puts in a job
WORKER_MARK = "rigvitals-gpu-worker"  # the last argument of every GPU worker
