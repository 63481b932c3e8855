"""Why the service refuses a request. A bad name is `opdb.names.UsageError`, answered with 422."""

from http import HTTPStatus

from opmatrix.opdb.names import UsageError


class Refusal(Exception):
    status = HTTPStatus.BAD_REQUEST


class Unauthenticated(Refusal):
    status = HTTPStatus.UNAUTHORIZED


class Forbidden(Refusal):
    status = HTTPStatus.FORBIDDEN


class NotFound(Refusal):
    status = HTTPStatus.NOT_FOUND


class Conflict(Refusal):
    status = HTTPStatus.CONFLICT


class Gone(Refusal):
    """The worker's registration has ended, and it should register again."""

    status = HTTPStatus.GONE


class StorageFailure(Refusal, UsageError):
    """A disk is full or read-only. Clients try again, and commands print the message."""

    status = HTTPStatus.SERVICE_UNAVAILABLE


class TooLarge(Refusal):
    status = HTTPStatus.REQUEST_ENTITY_TOO_LARGE
