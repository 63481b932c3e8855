"""Moving data. It needs no definitions: PyTorch's own results are the test of the references."""

# The result would be complex32.
LACKING_DTYPES = {"view_as_complex": "float16"}
