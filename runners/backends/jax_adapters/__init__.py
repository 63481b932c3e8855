"""JAX behind PyTorch's operator names.

Only `routines` import JAX on import. The script writer shares the rest, and reads those as text.
"""
