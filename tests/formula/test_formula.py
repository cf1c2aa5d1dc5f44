"""Term labels are those of R's `terms()`."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regpipe.formula import FormulaError, parse_formula, parse_weights
from regpipe.formula.parser import parse

seeded = settings(derandomize=True, deadline=None, max_examples=300)


def labels(right):
    return [term.label for term in parse_formula(f"y ~ {right}").terms]


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("b + a + b", "b a"),
        ("a:b + c", "c a:b"),
        ("b:a + a:b + a", "a b:a"),
        ("a * b * c", "a b c a:b a:c b:c a:b:c"),
        ("(a + b + c)^2 - a:c", "a b c a:b b:c"),
        ("(a + b):(c + d)", "a:c a:d b:c b:d"),
        ("a / (b + c)", "a a:b a:c"),
        ("(a + b) / c", "a b a:b:c"),
        ("a + b %in% a", "a a:b"),
        ("a^2", "a"),
        ("a + offset(b)", "a"),
        ("`a` + `b.c`", "a b.c"),
    ],
)
def test_terms(right, expected):
    assert labels(right) == expected.split()


@pytest.mark.parametrize(
    ("typed", "label"),
    [
        ("I(a ^ 2)", "I(a^2)"),
        ("I(a**2)", "I(a^2)"),
        ("I(a*b+1 / c)", "I(a * b + 1/c)"),
        ("I(a/100000)", "I(a/1e+05)"),
        ("I(a*0.50)", "I(a * 0.5)"),
        ("poly(a,2,raw=T)", "poly(a, 2, raw = T)"),
        ("log(`mass (g)`,base=2)", "log(`mass (g)`, base = 2)"),
    ],
)
def test_names(typed, label):
    assert labels(typed) == [label]


@pytest.mark.parametrize(
    ("right", "intercept"),
    [
        ("a", True),
        ("a - 1", False),
        ("0 + a", False),
        ("-1 + a", False),
        ("a - 1 + 1", True),
        ("a - 0", True),
    ],
)
def test_intercept(right, intercept):
    assert parse_formula(f"y ~ {right}").intercept is intercept


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ("y ~ a + ", "* b", "not expected"),
        ("y ~ body ", "mass", "backticks"),
        ("y ~ log(a", "", "closing parenthesis"),
        ("y ", "= a", "not ="),
        ("y ~ a + ", "lgo(b)", "log"),
        ("y ~ ", "2 * a", "inside I()"),
        ("y ~ a^", "0.5", "I(x^0.5)"),
        ("y ~ poly(a, ", "b)", "whole number"),
        ("y ~ log(", "factor(a))", "by itself"),
        ("y ~ a:", "offset(b)", "only be added"),
        ("y ~ ", ".", "Name them"),
        ("y ~ a + ", "y", "response"),
        ("y ~ I(1 ", "< a < 3)", "do not chain"),
        ("y ~ (a ", "> 2)", "inside I()"),
        ("y ~ a ", "| g", "group_by"),
        ("y ~ poly(a, 2, ", "TRUE)", "raw = TRUE"),
        ("y ~ ", "system(a)", "not a function"),
    ],
)
def test_an_error_points_at_its_place(before, after, words):
    with pytest.raises(FormulaError) as caught:
        parse_formula(before + after)
    problem, _, pointer = str(caught.value).split("\n")
    assert words in problem
    assert pointer == " " * (4 + len(before)) + "^"


@pytest.mark.parametrize(
    ("right", "limit"),
    [
        (" + ".join(["abc"] * 2_000), "10,000"),
        ("(" * 51 + "a" + ")" * 51, "50"),
        ("I(" + "-" * 5_000 + "a)", "50"),
        ("I(a" + "^a" * 3_000 + ")", "50"),
        (" * ".join(f"a{number}" for number in range(500)), "1,000"),
    ],
    ids=["long", "parentheses", "signs", "powers", "terms"],
)
def test_limits(right, limit):
    with pytest.raises(FormulaError, match=f"limit (is|of) {limit}"):
        labels(right)


def test_just_within_the_limits():
    assert labels("(" * 50 + "a" + ")" * 50) == ["a"]
    assert len(labels(" + ".join(f"a{number}" for number in range(1_000)))) == 1_000


PIECES = [
    *"~+-*:^/(),=`.01 xy\n<%",
    "I(",
    "log(",
    "poly(",
    "scale(",
    "factor(",
    "offset(",
    "raw",
    "TRUE",
    "1e999",
]


@seeded
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join) | st.text(max_size=20))
def test_any_text_is_a_formula_or_a_formula_error(text):
    for reader, typed in ((parse_formula, f"y ~ {text}"), (parse_formula, text), (parse_weights, text)):
        try:
            assert reader(typed) is not None
        except FormulaError as error:
            assert str(error)


def expressions(operators):
    def combined(inner):
        joined = st.tuples(inner, st.sampled_from(operators), inner).map(" ".join)
        return joined | joined.map("({})".format)

    return st.recursive(st.sampled_from(["a", "b", "c", "`d e`", "log(a)"]), combined, max_leaves=6)


@seeded
@given(expressions("+-*/^"))
def test_printing_and_parsing_again_gives_the_same_tree(text):
    assert parse(str(parse(text))) == parse(text)


@seeded
@given(expressions("+*:"), expressions("+*:"))
def test_the_algebra_of_terms(a, b):
    def terms(right):
        return {frozenset(label.split(":")) for label in labels(right)}

    assert terms(f"({a}) * ({b})") == terms(f"{a} + {b} + ({a}):({b})")
    assert terms(f"({a}):({b})") == {left | right for left in terms(a) for right in terms(b)}
    assert terms(f"({a})^2") == terms(f"({a}) * ({a})")
    assert terms(f"({a}) - ({b})") == terms(a) - terms(b)
    orders = [label.count(":") for label in labels(f"{a} + {b}")]
    assert orders == sorted(orders)
