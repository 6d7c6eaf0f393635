"""Gatepost: a guarding proxy between MCP clients and servers."""

__version__ = "0.1.0"
