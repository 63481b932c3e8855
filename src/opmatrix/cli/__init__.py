"""The `opmatrix` command: one module for each subcommand."""
