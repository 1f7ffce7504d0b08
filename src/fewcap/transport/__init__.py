"""Batched entropic optimal transport."""

from fewcap.transport.solver import Transport, sinkhorn

__all__ = ["Transport", "sinkhorn"]
