"""The functions of neural networks, with the arguments and layouts of `torch.nn.functional`.

Parameters are ordinary tensors, which `grad` differentiates and the caller keeps.
"""

from trivet.nn import batching as _batching  # noqa: F401  (gives the layers their rules)
from trivet.nn.activations import gelu, leaky_relu, relu, sigmoid, silu, softplus
from trivet.nn.adaptive_pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    adaptive_max_pool3d,
)
from trivet.nn.binary_losses import binary_cross_entropy, binary_cross_entropy_with_logits
from trivet.nn.convolution import conv1d, conv2d, conv3d
from trivet.nn.dense import dropout, linear
from trivet.nn.dot_product_attention import attention
from trivet.nn.exponentials import log_softmax, logsumexp, softmax
from trivet.nn.labels import embedding, one_hot
from trivet.nn.losses import cross_entropy
from trivet.nn.normalization import batch_norm, group_norm, layer_norm, rms_norm
from trivet.nn.pooling import avg_pool1d, avg_pool2d, avg_pool3d, max_pool1d, max_pool2d, max_pool3d
from trivet.nn.resampling import interpolate
from trivet.nn.transposed_convolution import conv_transpose1d, conv_transpose2d, conv_transpose3d

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool1d",
    "adaptive_max_pool2d", "adaptive_max_pool3d", "attention", "avg_pool1d", "avg_pool2d",
    "avg_pool3d", "batch_norm", "binary_cross_entropy", "binary_cross_entropy_with_logits",
    "conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d",
    "cross_entropy", "dropout", "embedding", "gelu", "group_norm", "interpolate", "layer_norm",
    "leaky_relu", "linear", "log_softmax", "logsumexp", "max_pool1d", "max_pool2d", "max_pool3d",
    "one_hot", "relu", "rms_norm", "sigmoid", "silu", "softmax", "softplus",
]  # fmt: skip
