"""How the config's names and globs match."""

from fnmatch import fnmatchcase


def matches(name: str, pattern: str) -> bool:
    """A name that holds a glob's characters still matches itself."""
    return name == pattern or fnmatchcase(name, pattern)
