"""Functions that format the Markdown of the book's pages."""

import re
from collections.abc import Iterable


def format_code_block(text: str, language: str) -> str:
    """A code block, or a directive if `language` is in braces. The fence is longer than any inside it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def escape_markdown(text: str) -> str:
    """Escape plain `text`, such as a hint, except for its code: backticked spans and indented lines."""
    return re.sub(r"(?m)^    .*|`[^`]*`|([\\*_<\[$])", lambda match: "\\" * bool(match[1]) + match[0], text)


def format_details(summary: str, text: str, css_class: str) -> str:
    return f'<details class="{css_class}"><summary>{summary}</summary>\n\n{text}\n\n</details>'


def format_toctree(caption: str, pages: Iterable[str]) -> str:
    """Return a hidden toctree, which is one group in the sidebar."""
    return format_code_block(
        "\n".join([f":caption: {caption}" * bool(caption), ":hidden:", "", *pages]).strip(), "{toctree}"
    )


def format_table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    header = list(header)
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)
