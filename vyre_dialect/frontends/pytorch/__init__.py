"""The back end of `torch.compile`. PyTorch is untyped here, since type checks also run where it is absent."""
