"""Keeps other people's text from acting on a terminal."""


def safe_text(text: str) -> str:
    """Escapes controls, line breaks and changes of direction."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
