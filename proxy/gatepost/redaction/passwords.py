"""Passwords in URLs and connection strings. Only the password is masked."""

from gatepost.redaction.rule import START, Rule, compiled, only_if

KIND = "password"

# What documentation and code write where a password would be.
_placeholder = compiled(
    r"""(?i)(?:my|your|the|db)?[_-]?(?:password|passwd|pass|pwd|pw)|x+|\*+|\.+|…|\?|true|false|null|none"""
    r"""|\$[a-z_]+|\$\d|\$[{(].*|[#$]?\{.*\}|<.*>|\[.*\]?|%(?:\(\w+\))?[sv]|%\w+%"""
)
_real = only_if(lambda password: not _placeholder.fullmatch(password))

_USER = r"""[^\s:/?#"'`<>\\\[\]]*"""
_PASSWORD = r"""[^\s/?#"`<>\\]+"""
# Database drivers take characters in a password that a URL must escape. It does not start like a port.
_LOOSE_PASSWORD = r"""\d*[^\s\d/?#"`<>\\,][^\s"`<>\\@]*"""
_DATABASE = r"(?:postgres(?:ql)?|mysql|mariadb|mssql|mongodb|rediss?|amqps?)(?:\+\w+)?"
_HOST = r"@[\w\[$/{%-]"

_PART = '(?i:server|host|data source|database|initial catalog|user id|uid|user|username|dsn)=[^;\\n"]*'
_FIELD = "(?i:password|pwd)="
_VALUE = r"""(?P<secret>[^\s;"'`\\][^;\r\n"'`\\]*)"""
_WORD = r"""(?P<secret>[^\s&;,()"'`<>\\\[\]]+)"""

PASSWORDS = (
    Rule(KIND, f"://{_USER}:{_PASSWORD}@", f"[[:alnum:]]://{_USER}:(?P<secret>{_PASSWORD}){_HOST}", _real),
    Rule(
        KIND,
        f"{_DATABASE}://{_USER}:{_LOOSE_PASSWORD}@",
        f"{_DATABASE}://{_USER}:(?P<secret>{_LOOSE_PASSWORD}){_HOST}",
        _real,
    ),
    # ODBC, ADO.NET and JDBC: Server=db;User Id=app;Password=…
    Rule(KIND, f"; ?{_FIELD}", rf"""(?:{_PART}|jdbc:[^\s;"]*)(?:;[^;\n"]*)*?; ?{_FIELD}{_VALUE}""", _real),
    # A URL's query: jdbc:mysql://db/app?user=app&password=…
    Rule(KIND, f"[?&]{_FIELD}", rf"""://[^\s"]*?[?&]{_FIELD}{_WORD}""", _real),
    # libpq: host=db user=app password=…
    Rule(
        KIND,
        r"=[\w./-]+ password=",
        rf"{START}(?:host|dbname|user)=[\w./-]+ (?:\w+=[\w./-]+ )*?password={_WORD}",
        _real,
    ),
)
