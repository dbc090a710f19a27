"""The PromQL with which a policy defines a fault type of its own."""

import re

import promql_parser
from promql_parser import MatchOp, MatrixSelector, SubqueryExpr, VectorSelector

from nodeward.model.wording import one_line

# A string, a comment, or the length of a range or a subquery.
_TOKEN = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`|#.*|\[\s*(\w+)\s*(:[^]]*)?]""")
# The parser takes minutes for hundreds of nested ones.
_MOST_PARENTHESES = 60


def valid_promql(expr: str) -> str:
    """Prometheus loads no rule from a file in which one rule is wrong."""
    if expr.count("(") > _MOST_PARENTHESES:
        raise ValueError(f"it has over {_MOST_PARENTHESES} parentheses. Use a recording rule")
    try:
        promql_parser.parse(expr)
    except ValueError as error:
        raise ValueError(
            f"it is not valid PromQL ({one_line(str(error), 200)}). "
            "Try it on Prometheus's query page, which shows the place"
        ) from None
    try:
        promql_parser.parse(f"({expr}\n) and vector(1)")
    except ValueError:
        raise ValueError(
            "it must give a series for each faulty node, such as `my_errors > 0`, "
            "and not a number, a text or a range"
        ) from None
    if any(isinstance(one, VectorSelector) and one.matchers.or_matchers for one in _nodes(expr)):
        raise ValueError("it is not valid PromQL (Prometheus allows no `or` between braces)")
    if not metrics_in(expr):
        raise ValueError("it must name a metric, whose fresh samples verification can wait for")
    return expr


def metrics_in(expr: str) -> list[str]:
    names = set()
    for selector in _nodes(expr):
        if isinstance(selector, VectorSelector):
            matchers = selector.matchers.matchers
            names |= {m.value for m in matchers if (m.name, m.op) == ("__name__", MatchOp.Equal)}
            names.add(selector.name or "")
    return sorted(names - {""})


def offset_of(expr: str) -> float:
    """How far before its windows it may read."""
    shifted = (node for node in _nodes(expr) if isinstance(node, VectorSelector | SubqueryExpr))
    return max((node.offset.total_seconds() for node in shifted if node.offset), default=0.0)


def longest_window(expr: str) -> float:
    return max((_seconds(token[1]) for token in _TOKEN.finditer(expr) if token[1]), default=0.0)


def since_repair(expr: str, seconds: float) -> str:
    """A shorter window would change the meaning of any threshold but 0."""
    return with_windows_of(expr, seconds) if re.search(r">\s*0\s*$", expr) else expr


def with_windows_of(expr: str, most: float) -> str:
    """The expression, with no window longer than `most` seconds."""

    def cut(token: re.Match[str]) -> str:
        if not token[1] or _seconds(token[1]) <= most:
            return token[0]
        return f"[{max(1, int(most))}s{':' if token[2] else ''}]"

    return _TOKEN.sub(cut, expr)


def _seconds(length: str) -> float:
    return promql_parser.parse_duration(length).total_seconds()


def _nodes(expr: str) -> list[promql_parser.Expr]:
    nodes: list[promql_parser.Expr] = []
    promql_parser.walk(promql_parser.parse(expr), nodes.append)
    return [node.vector_selector if isinstance(node, MatrixSelector) else node for node in nodes]
