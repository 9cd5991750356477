"""Programs with blocks and functions: of caught errors, of threads, and of Python state."""
