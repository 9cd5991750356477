"""The functions of neural networks, with the arguments and layouts of `torch.nn.functional`.

Parameters are ordinary tensors, which `grad` differentiates and the caller keeps.
"""

from trivet.nn import batching as _batching  # noqa: F401  (gives the layers their rules)
from trivet.nn.activations import gelu, relu, sigmoid, silu
from trivet.nn.convolution import conv1d, conv2d
from trivet.nn.dense import dropout, linear
from trivet.nn.dot_product_attention import attention
from trivet.nn.exponentials import log_softmax, logsumexp, softmax
from trivet.nn.labels import embedding, one_hot
from trivet.nn.losses import cross_entropy
from trivet.nn.normalization import batch_norm, layer_norm, rms_norm
from trivet.nn.pooling import avg_pool2d, max_pool2d

__all__ = [
    "attention", "avg_pool2d", "batch_norm", "conv1d", "conv2d", "cross_entropy", "dropout",
    "embedding", "gelu", "layer_norm", "linear", "log_softmax", "logsumexp", "max_pool2d",
    "one_hot", "relu", "rms_norm", "sigmoid", "silu", "softmax",
]  # fmt: skip
