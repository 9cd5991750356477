"""`vmap`, in the frontend, so that every backend has it."""
