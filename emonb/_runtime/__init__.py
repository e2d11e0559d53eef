"""Plumbing that is not about speech: the cache, cores, files and compilation."""
