import os

# SciPy reads this once, when it is first imported, and scikit-learn's dispatch needs it too.
os.environ["SCIPY_ARRAY_API"] = "1"

# Parallel workers already fill the cores, and threads that wait on each other would crawl.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")
