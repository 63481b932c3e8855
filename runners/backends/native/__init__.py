"""Kernels in C, behind the ABI of `include/opmatrix.h`."""
