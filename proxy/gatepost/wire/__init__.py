"""JSON-RPC, framing, revisions and the translation between them. No I/O."""
