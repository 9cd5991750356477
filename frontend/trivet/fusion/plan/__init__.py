"""From a graph to descriptions of kernels."""
