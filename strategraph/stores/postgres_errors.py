"""Which of the driver's errors are worth waiting out, and what to tell the user about the rest."""

import psycopg

from strategraph._text import one_line
from strategraph.errors import StoreError

# An error while connecting has no code, only text.
_REFUSALS = {
    "authentication failed": "Check the user and the password.",
    "no password supplied": "Give the password in the URL, PGPASSWORD or ~/.pgpass.",
    "does not exist": "Check the URL. The database and the user must exist already.",
    "pg_hba.conf": "Allow this client in the server's pg_hba.conf.",
    "permission denied": "Grant the user access to the database.",
    "certificate": "Check the URL's TLS options.",
    "does not support SSL": "Check the URL's TLS options.",
    "invalid ": "Check the URL's options.",
}
# A lost connection, a shutdown, too many clients, a deadlock, or a session ended for idling.
_PASSING = ("08", "57P", "53300", "40", "25P03")
_REMEDIES = {
    "42501": "Grant the user CREATE on the database, or the use of the schema strategraph and its tables.",
    "42P06": "Something else has made a schema named strategraph. Use another database.",
    "25006": "The server is read-only. Connect to the primary.",
    "53100": "Free some space on the server, then resume.",
    "53200": "Give the server more memory, or raise its max_locks_per_transaction.",
    "55P03": "Another program holds a lock. End its transaction.",
    "54000": "Use a shorter name or a smaller value.",
}


def will_pass(error: psycopg.Error) -> bool:
    if error.sqlstate:
        return error.sqlstate.startswith(_PASSING)
    return isinstance(error, psycopg.OperationalError) and not _refusal(error)


def explain(place: str, error: psycopg.Error, in_doubt: bool) -> StoreError:
    if will_pass(error):
        remedy = "Check that the server is running and can be reached, then try again or resume."
    else:
        remedy = _REMEDIES.get(error.sqlstate, "") if error.sqlstate else _refusal(error)
    cause = one_line(error.diag.message_primary or str(error).partition("\n")[0], 300).rstrip(".")
    doubt = " The last write may have been committed; resuming goes by what was." if in_doubt else ""
    return StoreError(f"Cannot use the store at {place}: {cause}. {remedy or 'See the log of the server.'}{doubt}")


def damaged(place: str, detail: object) -> StoreError:
    return StoreError(f"The store at {place} is damaged: {detail}. Restore a backup.")


def _refusal(error: psycopg.Error) -> str:
    return next((remedy for sign, remedy in _REFUSALS.items() if sign in str(error)), "")
