"""Where the audit log keeps its parts in a state folder."""

import os
import stat
from dataclasses import dataclass
from pathlib import Path

SUFFIX = ".jsonl"
LEDGER = "ledger.log"


@dataclass(frozen=True)
class Layout:
    state: Path
    subfolder: str = "audit"

    @classmethod
    def find(cls, folder: Path) -> "Layout":
        """Readers may be given a state folder, its `audit` folder, or a copy of that alone."""
        folder = Path(os.path.abspath(folder))
        if not (folder / LEDGER).exists():
            return cls(folder)
        return cls(folder.parent) if folder.name == "audit" else cls(folder, "")

    @property
    def logs(self) -> Path:
        return self.state / self.subfolder

    @property
    def ledger(self) -> Path:
        # Beside the files that it vouches for, so that a copy of their folder can be verified.
        return self.logs / LEDGER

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
        found, folder = {}, str(self.logs)
        for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
            if name.endswith(SUFFIX):
                try:
                    status = os.stat(os.path.join(folder, name))
                except FileNotFoundError:
                    continue  # pruned meanwhile
                if stat.S_ISREG(status.st_mode):
                    found[name] = status
        return found
