"""Tables for LaTeX. pandas's ``to_latex`` lets a cell like ``[noise]`` become an argument of the line break."""

from collections.abc import Sequence

_PAGE_ROWS = 36
_ESCAPES = {c: f"\\{c}" for c in "&%$#_{}"} | {c: f"{{{c}}}" for c in "[]*"} | {"\n": " ", "\r": " "}
_NAMED = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater", "|": "bar"}
_ESCAPES |= {c: f"\\text{name}{{}}" for c, name in _NAMED.items()} | {"−": "$-$", "→": r"$\rightarrow$"}


def escape(text: str) -> str:
    r"""Return ``text`` so that LaTeX prints it, and runs none of it.

    >>> print(escape(r"50% \input{x}"))
    50\% \textbackslash{}input\{x\}
    """
    return text.translate(str.maketrans(_ESCAPES))


def table(rows: Sequence[Sequence[str]], alignment: str, caption: str, label: str) -> str:
    """Return a table whose first row is the header, with an ``alignment`` like ``lrr``.

    It needs the packages booktabs and graphicx, and shrinks to the line's width. One that may not fit on a page is a
    longtable.
    """
    header, *body = (" & ".join(map(escape, row)) + r" \\" for row in rows)
    title, head = rf"\caption{{{escape(caption)}}}\label{{tab:{label}}}", [r"\toprule", header, r"\midrule"]
    if len(body) > _PAGE_ROWS:
        top = [rf"\begin{{longtable}}{{{alignment}}}", title + r" \\", *head, r"\endfirsthead", *head, r"\endhead"]
        return "\n".join([r"{\small", *top, *body, r"\bottomrule", r"\end{longtable}}", ""])
    top = [r"\begin{table}", r"\centering", title, r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"]
    grid = [rf"\begin{{tabular}}{{{alignment}}}", *head, *body, r"\bottomrule", r"\end{tabular}}"]
    return "\n".join([*top, *grid, r"\end{table}", ""])
