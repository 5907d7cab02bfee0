"""Keeps text from pods harmless in terminals and spreadsheets."""


def printable(text: str) -> str:
    """Returns text from a pod, with escape codes and other control characters spelled out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def csv_text(text: str) -> str:
    """Escapes a pod's text for CSV. A leading apostrophe keeps a spreadsheet from running it."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
