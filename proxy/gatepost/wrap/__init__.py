"""Finding and rewriting desktop clients' config files."""
