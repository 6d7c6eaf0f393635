"""The config as the program sees it: secrets resolved, paths absolute, seconds and bytes as numbers."""

from pathlib import Path
from typing import Annotated, Any, Literal

import platformdirs
from msgspec import Struct, field

from gatepost.config.globs import matches

MIB = 1024 * 1024

# The note on each type tells the loader, and the JSON Schema, how the file spells it.
Seconds = Annotated[float, "duration"]
Interval = Annotated[float, "interval"]  # a duration, 0 or `always`
Wait = Annotated[float, "wait"]  # a duration or 0
Size = Annotated[int, "size"]
Count = Annotated[int, "count"]
Pattern = Annotated[str, "pattern"]
Passed = Annotated[str, "passed"]  # handed to a server as typed, and so may be empty
ExistingPath = Annotated[Path, "existing"]


class Section(Struct, frozen=True, kw_only=True):
    pass


class Address(Section, frozen=True, kw_only=True):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Tls(Section, frozen=True, kw_only=True):
    cert: ExistingPath
    key: ExistingPath


class Admin(Section, frozen=True, kw_only=True):
    listen: Address = Address(host="127.0.0.1", port=8751)
    token: str | None = None


class ApiKey(Section, frozen=True, kw_only=True):
    id: str
    sha256: str
    roles: tuple[str, ...] = ()


class Oidc(Section, frozen=True, kw_only=True):
    issuer: str
    audience: str
    roles_claim: str = "roles"
    scopes: tuple[str, ...] = ()
    ca: ExistingPath | None = None


class Auth(Section, frozen=True, kw_only=True):
    keys: tuple[ApiKey, ...] = ()
    oidc: Oidc | None = None


class OAuth(Section, frozen=True, kw_only=True):
    client_id: str | None = None
    client_secret: str | None = None
    issuer: str | None = None  # the one authorization server that may receive the secret
    scopes: tuple[str, ...] = ()


class PathRule(Section, frozen=True, kw_only=True):
    inside: tuple[str, ...] = ()
    base: str | None = None
    resolve: bool = True  # the loader makes it False for `url` upstreams unless set


class UrlRule(Section, frozen=True, kw_only=True):
    hosts: tuple[str, ...] = ()
    schemes: tuple[str, ...] = ("https", "http")


class SqlRule(Section, frozen=True, kw_only=True):
    read_only: bool = False
    tables: tuple[str, ...] | None = None
    functions: tuple[str, ...] = ()  # allowed under read_only, beside those known to be harmless
    dialect: str | None = None


class ShellRule(Section, frozen=True, kw_only=True):
    allow: tuple[str, ...] | None = None


class ArgumentRule(Section, frozen=True, kw_only=True):
    required: bool = False
    forbid: bool = False
    min: int | float | None = None
    max: int | float | None = None
    match: tuple[Pattern, ...] | None = None
    one_of: tuple[Any, ...] | None = None
    path: PathRule | None = None
    url: UrlRule | None = None
    sql: SqlRule | None = None
    shell: ShellRule | None = None


class ToolRule(Section, frozen=True, kw_only=True):
    hide: bool = False
    roles: tuple[str, ...] | None = None
    ask: bool = False
    drop: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    deny_after: tuple[str, ...] = ()
    ask_after: tuple[str, ...] = ()
    arguments: dict[str, ArgumentRule] = {}


class Redact(Section, frozen=True, kw_only=True):
    pii: tuple[Literal["email", "card", "iban", "ssn", "phone"], ...] = ()
    patterns: dict[str, Pattern] = {}
    keys: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()


class Upstream(Section, frozen=True, kw_only=True):
    command: str | None = None
    args: tuple[Passed, ...] = ()
    env: dict[str, Passed] = {}
    cwd: Path | None = None  # the loader makes it the file's folder for a `command`, unless set
    url: str | None = None
    headers: dict[str, Passed] = {}
    oauth: OAuth | None = None
    ca: ExistingPath | None = None
    insecure: bool = False
    profile: str | None = None  # already merged into this entry
    isolation: Literal["session", "shared"] = "session"
    roots: Literal["none", "pass"] | None = None  # None: `none` under serve, `pass` under run
    timeout: Seconds | None = None  # None: 10 minutes under serve, no limit under run
    max_concurrent: Count | None = None
    max_result: Size | None = None
    validate: bool | None = None  # None: on where the user's own rules apply
    only: tuple[str, ...] | None = None  # names or globs; every other tool is hidden
    tools: dict[str, ToolRule] = {}
    redact: Redact = Redact()  # adds to the top-level section

    def rules_for(self, tool: str) -> list[ToolRule]:
        rules = [rule for pattern, rule in self.tools.items() if matches(tool, pattern)]
        if self.only is not None and not any(matches(tool, pattern) for pattern in self.only):
            rules.append(ToolRule(hide=True))
        return rules


class Pins(Section, frozen=True, kw_only=True):
    mode: Literal["tofu", "strict"] = "tofu"
    lock: Path | None = None
    recheck: Interval = 60.0
    accept: Literal["shape", "none"] | None = None  # None: `shape` under tofu, `none` under strict
    ignore: tuple[str, ...] = ()


class Policy(Section, frozen=True, kw_only=True):
    paths: tuple[ExistingPath, ...] = ()
    data: dict[str, Any] = {}
    default: Literal["allow", "deny"] | None = None  # None: `deny` once paths or opa is set
    opa: str | None = None
    disable: tuple[Literal["secrets", "marks", "self"], ...] = ()


class Labels(Section, frozen=True, kw_only=True):
    expires: Seconds = 3600.0


class Approval(Section, frozen=True, kw_only=True):
    by: Literal["user", "operator"] = "user"
    expires: Seconds = 600.0


class Rate(Section, frozen=True, kw_only=True):
    calls: int
    seconds: float


class Limit(Section, frozen=True, kw_only=True):
    rate: Rate
    per: tuple[Literal["caller", "upstream", "tool"], ...] = ("caller",)
    upstreams: tuple[str, ...] = ("*",)
    tools: tuple[str, ...] | None = None  # None: every judged call, prompts and resources too


class Audit(Section, frozen=True, kw_only=True):
    on_failure: Literal["refuse", "continue"] = "refuse"
    sync: Interval = 1.0
    arguments: Literal["full", "digest"] = "full"
    max_arguments: Size = 64 * 1024
    rotate: Size = 64 * MIB
    stdout: bool = False


class Bounds(Section, frozen=True, kw_only=True):
    request: Size = 16 * MIB
    result: Size = 64 * MIB
    nesting: Count = 100
    decision: Seconds = 1.0
    processes: Count = 32
    idle_session: Seconds = 1800.0
    sessions: Count = 10_000
    pages: Count = 1000
    start: Seconds = 120.0
    drain: Wait = 25.0


class Config(Section, frozen=True, kw_only=True):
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
    variables: dict[str, str] = {}  # each ${VAR} that the file uses, with its value
    needed_variables: frozenset[str] = frozenset()  # those with no default


LOADER_FIELDS = frozenset({"file", "secrets", "secret_files", "variables", "needed_variables"})
