"""Plans products, convolutions and attention for a generator that has its own kernels for them."""
