"""The Python state that a call depends on: found by watching the call, and checked by a guard."""
