"""One exception for each reason that a call can fail."""


class IdraftError(Exception):
    """The base of idraft's errors. `reason` is the error's name in the HTTP API."""

    reason: str = "unknown"


class UnavailableError(IdraftError):
    """No node answered in time. The outcome is unknown, and a retry is safe."""

    reason = "unavailable"


class ExhaustedError(IdraftError):
    """The sequence or series has too few IDs left."""

    reason = "exhausted"


class BackwardsError(IdraftError):
    """This client has seen higher IDs than the cluster remembers issuing."""

    reason = "backwards"


class UnauthenticatedError(IdraftError):
    """The token is missing, unknown or revoked."""

    reason = "unauthenticated"


class DeniedError(IdraftError):
    """The token does not allow the call."""

    reason = "denied"


class NotFoundError(IdraftError):
    """There is no such sequence."""

    reason = "not_found"


class InvalidError(IdraftError, ValueError):
    """An argument is wrong, or does not suit the sequence."""

    reason = "invalid"


class ConflictError(IdraftError):
    """The state of the sequence or the cluster does not allow the call."""

    reason = "conflict"


class KeyReusedError(IdraftError):
    """The request key was first used for another request."""

    reason = "key_reused"


class LimitError(IdraftError):
    """A rate, a share or a capacity is used up."""

    reason = "limit"


class ClockError(IdraftError):
    """A wrong clock prevents the generation of IDs."""

    reason = "clock"


class ForkedError(UnavailableError):
    """The call belongs to the process from which this one was forked."""


class AttemptError(Exception):
    """An attempt on one node got no usable answer. Failover handles it; callers never see it."""


class StaleConnectionError(AttemptError):
    """A kept connection broke. The node may have closed it just as the request left."""


class SilentNodeError(AttemptError):
    """The node answers nothing, while the one with the index `serving` does."""

    def __init__(self, serving: int) -> None:
        super().__init__("no reply in time")
        self.serving = serving


class OldNodeError(AttemptError):
    """The node is of a release that has no Draw."""


class MalformedReplyError(AttemptError):
    """The node granted IDs that do not fit the request."""


_BY_REASON = {error.reason: error for error in IdraftError.__subclasses__()}


def error_for(reason: str, message: str) -> IdraftError:
    """Returns the error for a node's refusal, also if its reason is newer than this client."""
    error = _BY_REASON.get(reason, IdraftError)(message)
    error.reason = reason
    return error


def closed_error() -> RuntimeError:
    return RuntimeError("the idraft client is closed")


def text_only_error(sequence: str) -> InvalidError:
    return InvalidError(f"the IDs of sequence {sequence!r} are text: use next_text")
