"""The errors that a command reports as one message, never as a traceback."""


class GatepostError(Exception):
    """Something outside the user's input failed: a server, the store, the disk."""

    exit_code = 1


class UsageError(GatepostError):
    """Wrong usage, config or policy source. The message names the place and the fix."""

    exit_code = 2
