"""The operators. A module lists its own in `OPERATORS`, and supplies their cases."""
