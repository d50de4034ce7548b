"""Holds our requests, and the fake GitHub's replies, to the REST and GraphQL schemas that GitHub publishes."""

import json
import re
from functools import cache
from urllib.parse import parse_qs, urlsplit

import graphql
from jsonschema import Draft4Validator

from support.programs import SCHEMAS


def problems_in(method, target, sent, status, reply):
    """Returns what is wrong with one exchange. A REST reply may leave fields out, but may not invent any."""
    parts = urlsplit(target)
    if parts.path == "/api/graphql":
        return _graphql_problems(sent, reply if status == 200 else None)
    # A renamed repository redirects to its id, which the schema does not list.
    path = re.sub(r"^/repositories/\d+", "/repos/OWNER/NAME", parts.path.removeprefix("/api/v3"))
    operation = _operation(method.lower(), path)
    if operation is None:
        return [f"There is no {method} {path}"]
    declared = {_resolved(each)["name"] for each in operation.get("parameters", ())}
    problems = [f"There is no parameter {name}" for name in parse_qs(parts.query).keys() - declared]
    if sent or operation.get("requestBody", {}).get("required"):
        problems += _mismatches(sent, operation["requestBody"], whole=True)
    if 200 <= status < 300:
        if str(status) not in operation["responses"]:
            problems.append(f"The status is never {status}")
        elif reply is not None:
            problems += _mismatches(reply, _resolved(operation["responses"][str(status)]), whole=False)
    return [f"{method} {path}: {problem}" for problem in problems]


@cache
def _rest():
    return json.loads((SCHEMAS / "api.github.com.json").read_bytes())


@cache
def _operation(method, path):
    def fits(template):
        pieces = template.split("/"), path.split("/")
        return len(pieces[0]) == len(pieces[1]) and all(a == b or "{" in a for a, b in zip(*pieces, strict=True))

    paths = _rest()["paths"]
    templates = sorted(filter(fits, paths), key=lambda template: template.count("{"))
    return next((paths[template][method] for template in templates if method in paths[template]), None)


def _resolved(node):
    if "$ref" not in node:
        return node
    _, _, kind, name = node["$ref"].split("/")
    return _resolved(_rest()["components"][kind][name])


def _mismatches(document, body, *, whole):
    validator = _validator(json.dumps(body["content"]["application/json"]["schema"]), whole)
    return [f"{error.json_path}: {error.message[:200]}" for error in validator.iter_errors(document)]


@cache
def _validator(schema, whole):
    return Draft4Validator(_json_schema(json.loads(schema), whole))


def _json_schema(node, whole):
    """Turns OpenAPI's dialect into JSON Schema that allows no unknown field."""
    node = _resolved(node)
    schema = {key: node[key] for key in ("type", "enum", "maxLength", *["required"] * whole) if key in node}
    if "items" in node:
        schema["items"] = _json_schema(node["items"], whole)
    if node.get("properties"):
        schema["properties"] = {name: _json_schema(each, whole) for name, each in node["properties"].items()}
        schema["additionalProperties"] = False
    if choices := node.get("oneOf") or node.get("anyOf"):
        schema["anyOf"] = [_json_schema(each, whole) for each in choices]
    return {"anyOf": [{"type": "null"}, schema]} if node.get("nullable") else schema


@cache
def _graphql():
    document = json.loads((SCHEMAS / "schema.json").read_bytes())
    return graphql.build_client_schema(document.get("data", document), assume_valid=True)


@cache
def _parsed(text):
    document = graphql.parse(text)
    return document, [error.message for error in graphql.validate(_graphql(), document)]


def _graphql_problems(sent, reply):
    """Runs the operation on the fake's reply. That gives the reply again only if it is just what was asked for."""
    document, problems = _parsed(sent["query"])
    if problems or reply is None:
        return problems

    def field(value, info, **arguments):
        return value.get(info.path.key)

    def type_of(value, info, abstract):
        fitting = [each for each in info.schema.get_possible_types(abstract) if value.keys() <= each.fields.keys()]
        # An empty value is of a type that the query does not ask about.
        asked = [each for each in fitting if bool(re.search(rf"on {each.name}\b", sent["query"])) == bool(value)]
        return value.get("__typename") or (asked or fitting)[0].name

    result = graphql.execute_sync(
        _graphql(),
        document,
        reply["data"],
        variable_values=sent["variables"],
        field_resolver=field,
        type_resolver=type_of,
    )
    if result.errors:
        return [error.message for error in result.errors]
    return [] if result.data == reply["data"] else [f"The reply is {reply['data']}, and should be {result.data}"]
