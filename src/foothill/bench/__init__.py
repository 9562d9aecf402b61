"""The benchmark: workloads, peers and the method of timing."""
