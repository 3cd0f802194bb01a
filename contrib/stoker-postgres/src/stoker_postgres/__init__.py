"""The roles, databases, schemas, extensions and grants of a PostgreSQL server.

Each type has a module. Start with `base`, their shared life cycle. `server` is the client, and
`names` has the look-ups.
"""

from stoker.plugin import hookimpl


@hookimpl
def stoker_types() -> dict[str, str]:
    return {
        "Postgres::Database": "stoker_postgres.database:Database",
        "Postgres::Extension": "stoker_postgres.extension:Extension",
        "Postgres::Grant": "stoker_postgres.grant:Grant",
        "Postgres::Role": "stoker_postgres.role:Role",
        "Postgres::Schema": "stoker_postgres.schema:Schema",
    }
