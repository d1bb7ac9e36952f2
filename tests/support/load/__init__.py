"""Callers, a faulty business and nodes to kill: the parts of the kill loop, the cluster's tests and the soak."""
