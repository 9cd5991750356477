"""Runs a tape by its plan: allocations, launches, library calls and device graphs."""
