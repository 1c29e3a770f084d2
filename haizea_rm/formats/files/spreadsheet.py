"""Text for a CSV cell."""


def as_text(text: str) -> str:
    """With an apostrophe in front if a spreadsheet would take it for a formula."""
    return (
        f"'{text}"
        if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
        else text
    )
