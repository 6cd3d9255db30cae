"""An engine spends more on starting a query than on reading a tiny table, so many tables share one query."""

from collections import defaultdict
from typing import NamedTuple

import pyarrow as pa
from trino.exceptions import TrinoQueryError

from harness.values import from_arrow, from_engine

_TABLES_A_QUERY = 25


class Question(NamedTuple):
    table: str
    expected: pa.Table
    """These are the right rows. Just their columns are asked for."""


def wrong_answers(engine, questions):
    """Return what is wrong with the engine's answer to each question that it gets wrong, by the question's key.

    Questions share a query only if their columns have the same types, so that the engine converts no value.
    If a shared query fails, its questions are asked again one by one.
    """
    groups = defaultdict(list)
    for key, question in questions.items():
        groups[tuple(question.expected.schema.types)].append(key)
    wrong = {}
    for keys in groups.values():
        for start in range(0, len(keys), _TABLES_A_QUERY):
            wrong |= _ask(engine, {key: questions[key] for key in keys[start : start + _TABLES_A_QUERY]})
    return wrong


def _ask(engine, questions):
    selects = [_select(number, question) for number, question in enumerate(questions.values())]
    try:
        rows = engine.query(" UNION ALL ".join(selects))
    except TrinoQueryError as error:
        if len(questions) == 1:
            return dict.fromkeys(questions, error.message)
        return {key: fault for key in questions for fault in _ask(engine, {key: questions[key]}).values()}
    answers = defaultdict(list)
    for row in rows:
        answers[row.pop()].append(row)
    faults = {key: _fault(answers[n], questions[key].expected, engine.digits) for n, key in enumerate(questions)}
    return {key: fault for key, fault in faults.items() if fault}


def _select(number, question):
    columns = ['"' + name.replace('"', '""') + '"' for name in question.expected.schema.names]
    return f"SELECT {', '.join(columns)}, {number} FROM {question.table}"


def _fault(rows, expected, digits):
    """Return None if the rows are right."""
    try:
        found = from_engine(rows, expected.schema)
    except (ArithmeticError, ValueError) as error:  # Python cannot hold the value, such as the year 54032912.
        return str(error)
    wanted = from_arrow(expected, digits)
    if found == wanted:
        return None
    return f"It lacks the rows {list(wanted - found)[:5]}, and has {list(found - wanted)[:5]}."
