"""Who uses the machine: pods, containers, Slurm jobs, and GPU processes that belong to none of them."""
