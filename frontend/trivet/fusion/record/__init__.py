"""Records operations on a tape, until a value is needed."""
