"""The IAM policies in the docs."""

import json
import re
from fnmatch import fnmatchcase

from harness.processes import ROOT


def section(page, heading):
    return (ROOT / "docs" / page).read_text().partition(f"## {heading}\n")[2].partition("\n## ")[0]


def actions_in(text):
    return set(re.findall(r"\b(?:glue|sqs|s3|athena|redshift-data):[A-Z]\w+", text))


def action_of(service, operation):
    """SQS checks a batch against the action for one message."""
    return f"{service}:{operation.removesuffix('Batch') if service == 'sqs' else operation}"


def our_actions():
    """All that the docs ask users to grant to Delta Bridge."""
    places = [("catalogs.md", "The least policy on AWS"), ("running.md", "S3 events"), ("selftest.md", "Permissions")]
    return {action for place in places for action in actions_in(section(*place))}


class Policy:
    def __init__(self, page, heading):
        self.statements = json.loads(re.search(r"(?s)```json\n(.*?)```", section(page, heading))[1])["Statement"]
        self.actions = actions_in(json.dumps(self.statements))

    def allows(self, action, resource):
        return any(
            action in _list(statement["Action"]) and fnmatchcase(resource, pattern)
            for statement in self.statements
            for pattern in _list(statement["Resource"])
        )


def _list(value):
    return [value] if isinstance(value, str) else value
