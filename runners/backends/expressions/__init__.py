"""A small typed language in which each elementwise kernel is defined once, for every target."""
