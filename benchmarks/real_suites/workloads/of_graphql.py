from graphql import build_schema, graphql_sync

SCHEMA = build_schema("type Query { name: String }")


def time_repeated_fields():
    graphql_sync(SCHEMA, "{" + " name" * 20 + "}")
