"""The process tree: the main process, a judge per lane, and a kernel process per backend."""
