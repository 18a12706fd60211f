"""Chunks, threads and devices: the only code that knows about replicates."""
