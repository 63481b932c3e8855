"""Which code a kernel process has loaded: the digests in a target, and the files to watch."""
