"""Times trivet beside other libraries: `python -m benchmarks --help`."""
