"""Makes text from clients and servers safe to show."""


def inert(text: str, *, keep: str = "") -> str:
    """Spell out controls, invisible characters and lone surrogates, except those in `keep`."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)
