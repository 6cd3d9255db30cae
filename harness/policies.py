"""Judge requests by an IAM policy, as AWS does, so that the tests can hold `delta-bridge policy` to real requests."""

import json
import re
from urllib.parse import parse_qs, unquote, urlsplit

from bridge.commands.policy import Extras, policy_for
from bridge.config.lake import Config
from bridge.config.options import parse_options
from harness.processes import ROOT
from harness.proxy import Reply, s3_error

_ACCOUNT = "us-east-1:123456789012"


def section(page, heading):
    return (ROOT / "docs" / page).read_text().partition(f"## {heading}\n")[2].partition("\n## ")[0]


def actions_in(text):
    return set(re.findall(r"\b(?:glue|sqs|s3|athena|redshift-data):[A-Z]\w+", text))


def action_of(service, operation):
    """SQS checks a batch against the action for one message."""
    return f"{service}:{operation.removesuffix('Batch') if service == 'sqs' else operation}"


def actions_for(audience, engine=()):
    """The actions that `policy` grants, for a registered table and a queue."""
    config = Config(tables=(parse_options("s3://lake/events", {"name": "lake.events", "engine": engine}),))
    policy, _ = policy_for(config, audience, Extras(queue="http://127.0.0.1/123456789012/commits"))
    return Policy(policy).actions


def our_actions():
    """All that users are asked to grant to Delta Bridge."""
    return actions_for("bridge") | actions_in(section("selftest.md", "Permissions"))


class Policy:
    """It is also an `intercept` for the proxy, which denies what the policy does not allow."""

    def __init__(self, document):
        self.statements = document["Statement"]
        self.actions = {action for statement in self.statements for action in statement["Action"]}
        self.used, self.denied = set(), []

    def covers(self, action, resource):
        """Whether a statement applies, be its effect to allow or to deny."""
        patterns = [
            one for statement in self.statements if action in statement["Action"] for one in statement["Resource"]
        ]
        return any(re.fullmatch(_as_regex(pattern), resource, re.DOTALL) for pattern in patterns)

    def __call__(self, request, forward):
        needed = permissions(request)
        if missing := [permission for permission in needed if not self.covers(*permission)]:
            self.denied += missing
            body = json.dumps({"__type": "AccessDeniedException", "Message": str(missing)}).encode()
            return Reply(400, body) if request.operation else s3_error(403, "AccessDenied")
        self.used |= {action for action, _ in needed}
        return forward()


def _as_regex(pattern):
    parts = re.findall(r"\$\{[*?$]\}|\$\{.*?\}|.", pattern, re.DOTALL)
    assert all(len(part) in (1, 4) for part in parts), f"{pattern} has a variable"
    return "".join({"*": ".*", "?": "."}.get(part) or re.escape(part[2:3] or part) for part in parts)


def permissions(request):
    """Each action and resource that AWS would check."""
    if request.headers.get("X-Amz-Target", "").startswith("AmazonSQS"):
        queue = request.json()["QueueUrl"].rpartition("/")[2]
        return [(action_of("sqs", request.operation), f"arn:aws:sqs:{_ACCOUNT}:{queue}")]
    if request.operation:
        return [(f"glue:{request.operation}", f"arn:aws:glue:{_ACCOUNT}:{place}") for place in _in_glue(request)]
    url = urlsplit(request.raw_path)
    if "list-type" in parse_qs(url.query):
        return [("s3:ListBucket", f"arn:aws:s3:::{url.path.strip('/')}")]
    if url.query.startswith("delete"):
        keys = re.findall("<Key>(.*?)</Key>", request.body.decode())
        return [("s3:DeleteObject", f"arn:aws:s3:::{url.path.strip('/')}/{key}") for key in keys]
    action = {"GET": "Get", "HEAD": "Get", "PUT": "Put", "POST": "Put", "DELETE": "Delete"}[request.method]
    return [(f"s3:{action}Object", f"arn:aws:s3:::{unquote(url.path[1:])}")]


def _in_glue(request):
    """A call on a table needs the permission on its database and on the catalog too."""
    body = request.json()
    database = body.get("DatabaseName") or body.get("DatabaseInput", body).get("Name")
    table = "DatabaseName" in body and (body.get("TableName") or body.get("TableInput", body).get("Name"))
    return ["catalog", *[f"database/{database}"] * bool(database), *[f"table/{database}/{table}"] * bool(table)]
