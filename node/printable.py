"""Keeps the control characters of outside text out of logs, messages and terminals."""


def printable(text: str, stand_in: str = " ") -> str:
    return "".join(each if each.isprintable() else stand_in for each in text)


def one_line(text: str) -> str:
    """Return the printable words of the text, with single spaces between them."""
    return " ".join(printable(text).split())
