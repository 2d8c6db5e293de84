"""Holds the fake GitHub to GitHub's own OpenAPI description."""

import functools
import json
import operator
import re

from openapi_schema_validator import OAS30Validator

from tests.support.prerequisites import has_public_data, public_data


@functools.cache
def description():
    """None without the public test data: the fake then checks only its own limits."""
    if not has_public_data():
        return None
    return Description(json.loads(public_data("github/rest-subset.openapi.json").read_text("utf-8")))


class Description:
    def __init__(self, document):
        self._document = document
        self._known_valid = set()
        self._operations = [
            (re.compile(re.sub(r"{\w+}", "[^/]+", template.replace("{branch}", ".+"))), operations)
            for template, operations in document["paths"].items()
        ]

    def _resolved(self, node):
        while "$ref" in node:
            node = functools.reduce(dict.__getitem__, node["$ref"].split("/")[1:], self._document)
        return node

    def _validate(self, schema, value):
        key = (id(schema), json.dumps(value))
        if key not in self._known_valid:
            OAS30Validator({**schema, "components": self._document["components"]}).validate(value)
            self._known_valid.add(key)

    def operation(self, method, path):
        for pattern, operations in self._operations:
            if pattern.fullmatch(path) and method.lower() in operations:
                return operations[method.lower()]
        if re.fullmatch(
            r"/repos/[^/]+/[^/]+/(git/matching-refs/.+|issues|commits/\w+/pulls|actions/.+)", path
        ):
            return None  # GitHub documents these, and the part of the description that is at hand lacks them.
        raise AssertionError(f"GitHub has no {method} {path}")

    def check_request(self, operation, query, body):
        parameters = [self._resolved(parameter) for parameter in operation.get("parameters", ())]
        schemas = {
            parameter["name"]: parameter["schema"] for parameter in parameters if parameter["in"] == "query"
        }
        for name, value in query.items():
            assert name in schemas, f"GitHub knows no parameter {name} here"
            self._validate(schemas[name], int(value) if schemas[name].get("type") == "integer" else value)
        if body is not None or operation.get("requestBody", {}).get("required"):
            schema = operation["requestBody"]["content"]["application/json"]["schema"]
            self._validate(schema, body)
            assert body.keys() <= schema["properties"].keys(), f"GitHub does not know all of {list(body)}"

    def reply(self, operation, status, value):
        """The reply, with stand-ins for the required fields that no test cares about."""
        schema = self._resolved(operation["responses"][str(status)])["content"]["application/json"]["schema"]
        value = self._completed(schema, value)
        self._validate(schema, value)
        return value

    def _completed(self, schema, value):
        schema = self._resolved(schema)
        if isinstance(value, list):
            return [self._completed(schema["items"], item) for item in value]
        if not isinstance(value, dict):
            return value
        if choices := schema.get("oneOf"):
            choice = self._resolved(choices[-1])
            return self._completed(choice, value)
        fields = schema.get("properties", {})
        given = {name: self._completed(fields.get(name, {}), item) for name, item in value.items()}
        missing = (name for name in schema.get("required", ()) if name not in given)
        return given | {name: self._stand_in(fields[name]) for name in missing}

    def _stand_in(self, schema):
        schema = self._resolved(schema)
        if choices := schema.get("oneOf") or schema.get("anyOf") or schema.get("allOf"):
            parts = choices if "allOf" in schema else choices[:1]
            values = [self._stand_in({**self._resolved(part), "nullable": False}) for part in parts]
            return functools.reduce(operator.or_, values)
        if schema.get("nullable"):
            return None
        if "enum" in schema:
            return schema["enum"][0]
        plain = {"string": "x", "integer": 1, "number": 1, "boolean": False, "array": []}
        return plain[schema["type"]] if schema.get("type") in plain else self._completed(schema, {})
