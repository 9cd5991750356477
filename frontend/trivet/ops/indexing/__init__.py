"""Subscripts, gathers and scatters."""
