"""The kernels of `native-cpu` and `native-cuda`, which reach the harness as a user's would."""
