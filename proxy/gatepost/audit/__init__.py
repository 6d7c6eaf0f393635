"""The signed log: writer, keys, verifier and index."""
