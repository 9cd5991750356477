"""Six real models on a CPU, beside eager torch, `torch.compile` and onnxruntime."""
