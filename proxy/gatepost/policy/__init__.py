"""Rego engines, facts, and the tools for policy authors."""
