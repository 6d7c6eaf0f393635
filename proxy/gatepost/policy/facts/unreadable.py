"""The one error of the parsers."""


class Unreadable(ValueError):
    """The text cannot be parsed, or could be read two ways.

    The message follows the argument's name in a refusal. It says what would pass, and never quotes the text.
    """
