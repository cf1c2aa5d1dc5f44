"""SQL as users type it -> a tree, and back to the SQL that Polars reads. Imported only where there is SQL."""

import re
import unicodedata
from typing import Any, ClassVar

from sqlglot import Dialect, TokenType, exp, generator, parser, tokens
from sqlglot.dialects.dialect import trim_sql
from sqlglot.errors import ParseError, SqlglotError

MAX_DEPTH = 25
QUOTED = r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|`[^`]*`|--.*"""
SLIPS = (
    (r"[‘’“”]", "it has curly quotes. Retype them as straight ones: site = 'Leeds'."),
    (r"(?i)(=|<>)\s*null\b", "nothing equals NULL. Write IS NULL or IS NOT NULL."),
    (r"(?<![!<>])=\s*''", "an empty cell is NULL. Write IS NULL."),
    (r"&|(?<!\|)\|(?!\|)", "join conditions with AND and OR."),
    (r"\^|\*\*", "write a power as power(x, 2)."),
    (r"(?i)\(\s*select\b", "it looks at other rows, as SELECT does."),
)
ORDERINGS = (exp.LT, exp.LTE, exp.GT, exp.GTE)
# Any other word, such as `sample`, `limit` or `end`, may be a column's name.
WORDS = """AND AS BETWEEN CASE CURRENT_DATE CURRENT_TIMESTAMP DISTINCT ELSE END ESCAPE FALSE FOR FROM ILIKE IN
INTERVAL IS LIKE NOT NULL OR REGEXP RLIKE THEN TRUE WHEN XOR BIGINT BOOL BOOLEAN CHAR DATE DATETIME DECIMAL
DOUBLE FLOAT INT INTEGER NUMERIC REAL SMALLINT STRING TEXT TIME TIMESTAMP VARCHAR"""
WINDOW_WORDS = ("OVER", "FILTER", "WHERE", "ASC", "DESC")


class SqlSlip(Exception):
    """Its text completes "The expression cannot be used: "."""


class AsTyped(Dialect):
    """Leaves functions as they were typed, since Polars, and not sqlglot, says what they mean."""

    class Tokenizer(tokens.Tokenizer):
        IDENTIFIERS: ClassVar[Any] = ['"', "`"]
        KEYWORDS: ClassVar[Any] = {
            word: kind
            for word, kind in tokens.Tokenizer.KEYWORDS.items()
            if word in (*WORDS.split(), *WINDOW_WORDS, "DOUBLE PRECISION", "PARTITION BY", "ORDER BY")
            or not word[0].isalpha()
        } | {"//": TokenType.DIV, "~": TokenType.RLIKE, "<=>": TokenType.NULLSAFE_EQ}

    class Parser(parser.Parser):
        FUNCTIONS: ClassVar[Any] = {}
        FUNCTION_PARSERS: ClassVar[Any] = {
            name: parser.Parser.FUNCTION_PARSERS[name]
            for name in ("CAST", "TRY_CAST", "EXTRACT", "SUBSTRING", "TRIM", "POSITION")
        }
        NO_PAREN_FUNCTION_PARSERS: ClassVar[Any] = {"CASE": parser.Parser.NO_PAREN_FUNCTION_PARSERS["CASE"]}

    class Generator(generator.Generator):
        TRANSFORMS: ClassVar[Any] = generator.Generator.TRANSFORMS | {
            exp.Trim: trim_sql,
            exp.IntDiv: lambda self, node: self.binary(node, "//"),
            exp.StrPosition: lambda self, node: self.func("STRPOS", node.this, node.args["substr"]),
        }


def parse(text: str) -> exp.Expr:
    text = unicodedata.normalize("NFC", text)
    outline = re.sub(QUOTED, lambda each: "''" if each[0] == "''" else " name ", text)
    for pattern, problem in SLIPS:
        if re.search(pattern, outline):
            raise SqlSlip(problem)
    depth = 0
    for bracket in re.findall("[()]", outline):
        if not 0 <= (depth := depth + (1 if bracket == "(" else -1)) <= MAX_DEPTH:
            raise SqlSlip(f"its parentheses do not pair up, or are nested over {MAX_DEPTH} deep.")
    names = r"(?<![\w.])(?!\.?\d)\w*\.[\w.]+"  # Sepal.Length is one name
    if not re.search(r"(?i)\b(when|extract|substring|trim|distinct)\b", outline):
        names += r"|(?i:\b(?:case|from|for)\b)"
    if not re.search(r"(?i)\)\s*(over|filter)\s*\(", outline):
        names += rf"|(?i:\b(?:{'|'.join(WINDOW_WORDS)})\b)"
    text = re.sub(f"({QUOTED})|{names}", lambda each: each[1] or f'"{each[0]}"', text)
    try:
        tree = exp.maybe_parse(text, into=exp.Condition, dialect=AsTyped)
    except (SqlglotError, RecursionError) as error:
        near = error.errors[0].get("highlight") if isinstance(error, ParseError) and error.errors else None
        raise SqlSlip(f'it cannot be read at "{near}".' if near else "it is not whole.") from None
    if any(isinstance(node.left, ORDERINGS) for node in tree.find_all(*ORDERINGS)):
        raise SqlSlip("SQL does not chain comparisons. Write x > 1 AND x < 3.")
    return _spelled_out(tree)


def _spelled_out(tree: exp.Expr) -> exp.Expr:
    """`CASE x WHEN 1` and `nullif(x, 1)` with `x = 1`, so that they compare as it does."""
    root = exp.Paren(this=tree)
    for node in reversed(list(root.dfs())):
        call = (node.name.lower(), len(node.expressions)) if isinstance(node, exp.Anonymous) else None
        if isinstance(node, exp.Case) and node.this:
            subject = node.this.pop()
            for branch in node.args["ifs"]:
                branch.set("this", subject.eq(branch.this))
        elif call == ("nullif", 2):
            value, code = node.expressions
            node.replace(exp.case().when(value.eq(code), exp.null()).else_(value))
        elif call == ("date", 1):
            node.replace(exp.cast(node.expressions[0], "DATE"))
        elif call == ("log", 1):
            raise SqlSlip("log has different bases in different programs. Write ln(x) or log10(x).")
    return root.unnest().pop()


def written(node: exp.Expr) -> str:
    return node.sql(dialect=AsTyped, comments=False)
