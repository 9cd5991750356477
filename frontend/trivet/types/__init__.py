"""Dtypes, devices, layouts, numbers and errors. Nothing here knows of tensors."""
