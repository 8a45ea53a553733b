"""Utilities for all layers: errors, logging, file I/O, tables, the cache, parallelism and devices."""
