"""A contraction as the scheduler sees it: axes, strides, alignment and the instruction for its types."""
