import os

# SciPy reads this once, when it is first imported, and scikit-learn's dispatch needs it too.
os.environ["SCIPY_ARRAY_API"] = "1"
