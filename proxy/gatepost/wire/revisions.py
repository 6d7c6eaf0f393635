"""The protocol's revisions, and the `_meta` keys of the modern one. Revisions sort as text."""

FIRST = "2024-11-05"
WITH_BATCHES = "2025-03-26"
WITH_LINKS = "2025-06-18"
LAST_LEGACY = "2025-11-25"
MODERN = "2026-07-28"
LEGACY = (FIRST, WITH_BATCHES, WITH_LINKS, LAST_LEGACY)

VERSION = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
CLIENT_INFO = "io.modelcontextprotocol/clientInfo"
LOG_LEVEL = "io.modelcontextprotocol/logLevel"
SERVER_INFO = "io.modelcontextprotocol/serverInfo"
SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"
REQUEST_KEYS = frozenset({VERSION, CAPABILITIES, CLIENT_INFO, LOG_LEVEL})
TASKS_EXTENSION = "io.modelcontextprotocol/tasks"

LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
