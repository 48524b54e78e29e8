"""Exceptions whose message is shown to the user."""


class HubbubError(Exception):
    """The API responds with `status` and `code`. The CLI prints the message and exits with `exit_status`."""

    status = 500
    code = "failed"
    exit_status = 3


class InvalidInputError(HubbubError):
    status = 422
    code = "invalid"
    exit_status = 2


class NotFoundError(HubbubError):
    status = 404
    code = "not-found"
    exit_status = 2


class ConflictError(HubbubError):
    status = 409
    code = "conflict"
    exit_status = 2


class UnauthorizedError(HubbubError):
    status = 401
    code = "unauthorized"
    exit_status = 2


class ForbiddenError(HubbubError):
    status = 403
    code = "forbidden"
    exit_status = 2


class GoneError(HubbubError):
    status = 410
    code = "gone"
    exit_status = 2


class PayloadTooLargeError(HubbubError):
    status = 413
    code = "too-large"
    exit_status = 2


class TooManyRequestsError(HubbubError):
    status = 429
    code = "too-many"
