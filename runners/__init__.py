"""What a backend does: adapters, isolation, running shards, the worker."""
