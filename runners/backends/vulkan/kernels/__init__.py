"""The host side of each operator: it checks the arguments, and records which shaders to run.

A module's `KERNELS` go by operator. Each takes a `Program` and then PyTorch's parameters, with
tensors on the device. One in `PREPACKED` takes the weights, and returns a kernel of the rest.
"""
