"""The kernels of matrix products, convolutions and attention."""
