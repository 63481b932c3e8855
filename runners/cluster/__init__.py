"""Shards on Dask distributed. Only `--scheduler` imports this."""

from opmatrix.runners.cluster.client import Cluster

__all__ = ["Cluster"]
