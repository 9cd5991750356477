"""Functions that combine or order elements along axes."""
