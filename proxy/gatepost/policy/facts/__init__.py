"""Parsers that turn an argument's text into facts for the policy. None of them decides anything."""
