"""Presto, Trino and Athena store a view as JSON, in Base64, in a comment."""

import base64
import json
from collections.abc import Mapping
from typing import Any


def encode_view(definition: Mapping[str, Any]) -> str:
    return f"/* Presto View: {base64.b64encode(json.dumps(definition).encode()).decode()} */"


def decode_view(view_text: str) -> dict[str, Any]:
    """Return the JSON of a Presto view, or an empty dict if the text is no such view."""
    try:
        definition = dict(json.loads(base64.b64decode(view_text.removeprefix("/* Presto View: ").removesuffix(" */"))))
        return {**definition, "columns": [{**column, "name": str(column["name"])} for column in definition["columns"]]}
    except (KeyError, TypeError, ValueError):
        return {}


def comments_of_view(view_text: str) -> dict[str, str]:
    definition = decode_view(view_text)
    comments = {column["name"]: column.get("comment") for column in definition.get("columns", ())}
    return {name: str(text or "") for name, text in {**comments, "": definition.get("comment")}.items()}


def view_with_comments(view_text: str, comments: Mapping[str, str]) -> str:
    def commented(holder: Mapping[str, Any], name: str) -> dict[str, Any]:
        bare = {key: value for key, value in holder.items() if key != "comment"}
        return {**bare, "comment": comments[name]} if comments.get(name) else bare

    definition = decode_view(view_text)
    if not definition:
        return view_text
    columns = [commented(column, column["name"]) for column in definition["columns"]]
    return encode_view(commented({**definition, "columns": columns}, ""))
