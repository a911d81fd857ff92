"""Who used the fleet, and what one job used, from the raw series in Prometheus."""
