"""The errors that nodeward raises. Each message is written for an operator."""


class NodewardError(Exception):
    """Something that the operator can read and act on, with no traceback needed."""


class ConfigError(NodewardError):
    """A config or policy file cannot be used."""


class ServiceError(NodewardError):
    """An outside service did not answer, or refused."""


class NotFoundError(NodewardError):
    """A request names a node, pool or cluster that does not exist."""


class BadRequestError(NodewardError):
    """A request cannot be understood."""


class RefusedError(NodewardError):
    """The caller's token or role does not allow this, or the state of things does not."""


class EngineDownError(ServiceError):
    """A command found no engine, or one that cannot answer now."""


class ThrottledError(ServiceError):
    """A service did nothing, and asks to be left alone for a while."""

    def __init__(self, message: str, retry_after: float) -> None:
        super().__init__(message)
        self.retry_after = retry_after
