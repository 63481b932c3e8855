"""Reading saved tensors with NumPy alone. No reader executes code from a file."""
