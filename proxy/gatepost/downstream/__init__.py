"""Facing clients: stdio, HTTP, sessions and sign-in."""
