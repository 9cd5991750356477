"""Launching kernels, and repeating launches."""
