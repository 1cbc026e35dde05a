"""What runs a stage: caching, tracking, servers, recovery and the cluster."""
