"""Tensors, dtypes, devices and the primitives that every operation is made of."""
