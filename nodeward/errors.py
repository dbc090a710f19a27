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
