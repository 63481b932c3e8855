"""What people see: page routes, templates, styles."""
