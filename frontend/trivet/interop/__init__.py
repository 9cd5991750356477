"""Tensors in and out of trivet: other libraries, Python values and files."""
