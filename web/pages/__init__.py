"""The routes of the pages. Each module has a `router`."""
