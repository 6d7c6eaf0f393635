"""State that processes share: SQLite or Redis behind one interface."""
