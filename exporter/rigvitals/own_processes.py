"""How our helper processes are told from a job's own, by whichever process of ours measures that job."""

WORKER_MARK = "rigvitals-gpu-worker"  # the last argument of every GPU worker
