"""Digests, diffs, the scanner and the lock file."""
