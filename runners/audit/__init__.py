"""Mutation testing of the suite: wrong kernels must fail its cases, and right ones must pass."""
