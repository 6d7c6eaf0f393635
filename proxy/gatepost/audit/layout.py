"""Where the audit log keeps its parts in a state folder."""

import os
from dataclasses import dataclass
from pathlib import Path

SUFFIX = ".jsonl"


@dataclass(frozen=True)
class Layout:
    state: Path

    @property
    def logs(self) -> Path:
        return self.state / "audit"

    @property
    def ledger(self) -> Path:
        # Beside the files that it vouches for, so that a copy of their folder can be verified.
        return self.logs / "ledger.log"

    @property
    def public_key(self) -> Path:
        return self.state / "keys" / "audit.pub"

    @property
    def private_key(self) -> Path:
        return self.state / "keys" / "audit.key"

    @property
    def writers(self) -> Path:
        """Lists the open files alone, so that a writer never has to list the old ones."""
        return self.state / "audit-writers"

    @property
    def indexes(self) -> Path:
        return self.state / "audit-index"

    def make(self) -> None:
        for folder in (self.state, self.logs, self.public_key.parent, self.writers):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def files(self) -> dict[str, os.stat_result]:
        """The writers' files by name, oldest first."""
        found = {}
        for name in sorted(os.listdir(self.logs)) if self.logs.is_dir() else ():
            if name.endswith(SUFFIX):
                try:
                    found[name] = os.stat(os.path.join(self.logs, name))
                except FileNotFoundError:
                    continue  # pruned meanwhile
        return found
