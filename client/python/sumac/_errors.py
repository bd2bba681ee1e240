"""One exception for each gRPC status that the server gives."""

import re

import grpc


class SumacError(Exception):
    """A call failed. `code` is its gRPC status, and `message` is the server's."""

    code: grpc.StatusCode = grpc.StatusCode.UNKNOWN

    def __init__(self, *args: object, message: str | None = None) -> None:
        # PyTorch's DataLoader rebuilds a worker's exception with the keyword.
        super().__init__(*(args if message is None else (message,)))

    def __str__(self) -> str:
        # tblib rebuilds an OSError with an errno of None, which that class would show.
        return BaseException.__str__(self)

    @property
    def message(self) -> str:
        return str(self)


class InvalidArgumentError(SumacError, ValueError):
    """The request makes no sense, or a file is damaged."""

    code = grpc.StatusCode.INVALID_ARGUMENT


class InputError(InvalidArgumentError, TypeError):
    """What was given as an input cannot become an array without changing its meaning."""


class OutOfRangeError(SumacError, OverflowError):
    """An integer result does not fit its dtype."""

    code = grpc.StatusCode.OUT_OF_RANGE


class ResourceExhaustedError(SumacError):
    """Too large for this server. Trying again will not help."""

    code = grpc.StatusCode.RESOURCE_EXHAUSTED


class UnavailableError(SumacError, ConnectionError):
    """The server is busy, shutting down or out of reach. Trying again may help."""

    code = grpc.StatusCode.UNAVAILABLE


class NotFoundError(SumacError, LookupError):
    """There is no such stored tensor, file, or tensor in the file."""

    code = grpc.StatusCode.NOT_FOUND


class AlreadyExistsError(SumacError):
    """A put on a taken name, without `overwrite`."""

    code = grpc.StatusCode.ALREADY_EXISTS


class FailedPreconditionError(SumacError):
    """The server has no usable GPU or no data root, or a handle's tensor has been replaced."""

    code = grpc.StatusCode.FAILED_PRECONDITION


class PermissionDeniedError(SumacError):
    """A path leads out of the data root, or this caller may not do that."""

    code = grpc.StatusCode.PERMISSION_DENIED


class UnauthenticatedError(SumacError):
    """The token is missing or wrong."""

    code = grpc.StatusCode.UNAUTHENTICATED


class DeadlineExceededError(SumacError, TimeoutError):
    """The timeout passed, or a stream sent nothing for too long."""

    code = grpc.StatusCode.DEADLINE_EXCEEDED


class CancelledError(SumacError):
    """The client was closed during the call, or the server gave the call up."""

    code = grpc.StatusCode.CANCELLED


class UnreadDataWarning(UserWarning):
    """A file holds data that a reader would miss, such as bytes after its last tensor."""


_CLASSES = {error.code: error for error in SumacError.__subclasses__()}
_CODES = {code.value[0]: code for code in grpc.StatusCode}


def error_for(code: grpc.StatusCode | int, message: str) -> SumacError:
    if isinstance(code, int):
        code = _CODES.get(code, grpc.StatusCode.UNKNOWN)
    error = _CLASSES.get(code, SumacError)(message)
    error.code = code
    return error


def bad_reply(fault: str) -> SumacError:
    return error_for(grpc.StatusCode.INTERNAL, f"the server's reply {fault}")


# gRPC tells it in no other way.
_NEVER_LEFT = re.compile(
    r"(\S+ is unavailable: )?(connections to all backends failing"
    r"|failed to connect to all addresses|errors resolving"
    r"|DNS resolution failed|empty address list)"
)


def never_left(code: grpc.StatusCode, message: str) -> bool:
    """Whether a call failed for want of a connection, so that no server has seen it."""
    return code == grpc.StatusCode.UNAVAILABLE and bool(_NEVER_LEFT.match(message))
