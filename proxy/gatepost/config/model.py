"""The config as the program sees it: secrets resolved, paths absolute, seconds and bytes as numbers."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

import platformdirs
from msgspec import Struct, field

MIB = 1024 * 1024


class Section(Struct, frozen=True, kw_only=True):
    pass


class Address(Section, kw_only=True):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Tls(Section, kw_only=True):
    cert: Path
    key: Path


class Admin(Section, kw_only=True):
    listen: Address = Address(host="127.0.0.1", port=8751)
    token: str | None = None


class ApiKey(Section, kw_only=True):
    id: str
    sha256: str
    roles: tuple[str, ...] = ()


class Oidc(Section, kw_only=True):
    issuer: str
    audience: str
    roles_claim: str = "roles"
    scopes: tuple[str, ...] = ()
    ca: Path | None = None


class Auth(Section, kw_only=True):
    keys: tuple[ApiKey, ...] = ()
    oidc: Oidc | None = None


class OAuth(Section, kw_only=True):
    client_id: str | None = None
    client_secret: str | None = None
    scopes: tuple[str, ...] = ()


class PathRule(Section, kw_only=True):
    inside: tuple[str, ...] = ()
    base: str | None = None
    resolve: bool = True  # the loader makes it False for `url` upstreams unless set


class UrlRule(Section, kw_only=True):
    hosts: tuple[str, ...] = ()
    schemes: tuple[str, ...] = ("https", "http")


class SqlRule(Section, kw_only=True):
    read_only: bool = False
    tables: tuple[str, ...] | None = None
    functions: tuple[str, ...] = ()  # allowed under read_only, beside those known to be harmless
    dialect: str | None = None


class ShellRule(Section, kw_only=True):
    allow: tuple[str, ...] | None = None


class ArgumentRule(Section, kw_only=True):
    required: bool = False
    forbid: bool = False
    min: int | float | None = None
    max: int | float | None = None
    match: tuple[str, ...] | None = None
    one_of: tuple[Any, ...] | None = None
    path: PathRule | None = None
    url: UrlRule | None = None
    sql: SqlRule | None = None
    shell: ShellRule | None = None


class ToolRule(Section, kw_only=True):
    hide: bool = False
    roles: tuple[str, ...] | None = None
    ask: bool = False
    drop: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    deny_after: tuple[str, ...] = ()
    ask_after: tuple[str, ...] = ()
    arguments: dict[str, ArgumentRule] = {}


class Redact(Section, kw_only=True):
    pii: tuple[Literal["email", "card", "iban", "ssn", "phone"], ...] = ()
    patterns: dict[str, str] = {}
    keys: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()


class Upstream(Section, kw_only=True):
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: Path | None = None
    url: str | None = None
    headers: dict[str, str] = {}
    oauth: OAuth | None = None
    ca: Path | None = None
    insecure: bool = False
    profile: str | None = None  # already merged into this entry
    isolation: Literal["session", "shared"] = "session"
    roots: Literal["none", "pass"] | None = None  # None: `none` under serve, `pass` under run
    timeout: float | None = None  # None: 10 minutes under serve, no limit under run
    max_concurrent: int | None = None
    max_result: int | None = None
    validate: bool | None = None  # None: on where the user's own rules apply
    tools: dict[str, ToolRule] = {}
    redact: Redact = Redact()  # adds to the top-level section

    def rules_for(self, tool: str) -> list[ToolRule]:
        return [rule for pattern, rule in self.tools.items() if pattern == tool or fnmatchcase(tool, pattern)]


class Pins(Section, kw_only=True):
    mode: Literal["tofu", "strict"] = "tofu"
    lock: Path | None = None
    recheck: float = 60.0
    accept: Literal["shape", "none"] | None = None  # None: `shape` under tofu, `none` under strict
    ignore: tuple[str, ...] = ()


class Policy(Section, kw_only=True):
    paths: tuple[Path, ...] = ()
    data: dict[str, Any] = {}
    default: Literal["allow", "deny"] | None = None  # None: `deny` once paths or opa is set
    opa: str | None = None
    disable: tuple[Literal["secrets", "marks", "self"], ...] = ()


class Labels(Section, kw_only=True):
    expires: float = 3600.0


class Approval(Section, kw_only=True):
    by: Literal["user", "operator"] = "user"
    expires: float = 600.0


class Rate(Section, kw_only=True):
    calls: int
    seconds: float


class Limit(Section, kw_only=True):
    rate: Rate
    per: tuple[Literal["caller", "upstream", "tool"], ...] = ("caller",)
    upstreams: tuple[str, ...] = ("*",)
    tools: tuple[str, ...] | None = None  # None: every judged call, prompts and resources too


class Audit(Section, kw_only=True):
    on_failure: Literal["refuse", "continue"] = "refuse"
    sync: float = 1.0  # 0 is `always`
    arguments: Literal["full", "digest"] = "full"
    max_arguments: int = 64 * 1024
    rotate: int = 64 * MIB
    stdout: bool = False


class Bounds(Section, kw_only=True):
    request: int = 16 * MIB
    result: int = 64 * MIB
    nesting: int = 100
    decision: float = 1.0
    processes: int = 32
    idle_session: float = 1800.0
    sessions: int = 10_000
    pages: int = 1000
    start: float = 120.0
    drain: float = 25.0


class Config(Section, kw_only=True):
    version: Literal[1] = 1
    mode: Literal["enforce", "observe"] = "enforce"
    listen: Address = Address(host="127.0.0.1", port=8750)
    allowed_hosts: tuple[str, ...] = ()
    allowed_origins: tuple[str, ...] = ()
    tls: Tls | None = None
    admin: Admin = Admin()
    store: str | None = None
    state_dir: Path = field(default_factory=lambda: platformdirs.user_state_path("gatepost", appauthor=False))
    log_format: Literal["plain", "json"] = "plain"
    auth: Auth | None = None
    upstreams: dict[str, Upstream] = {}
    pins: Pins = Pins()
    policy: Policy = Policy()
    labels: Labels = Labels()
    approval: Approval = Approval()
    redact: Redact = Redact()
    limits: tuple[Limit, ...] = ()
    audit: Audit = Audit()
    bounds: Bounds = Bounds()

    # Filled in by the loader; not keys of the file.
    file: Path | None = None
    secrets: frozenset[str] = frozenset()  # the values of {env: …} and {path: …} references
    secret_files: tuple[Path, ...] = ()
