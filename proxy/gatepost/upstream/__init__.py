"""Facing servers: transports, eras, the pool and sign-in."""
