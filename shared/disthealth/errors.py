"""What disthealth raises when it cannot do what was asked. Each message is written for people."""

__all__ = ["ArchiveError", "BusError", "DisthealthError", "SourceError"]


class DisthealthError(Exception):
    """The base of every error below."""


class SourceError(DisthealthError):
    """A catalogue or description could not be read."""


class BusError(DisthealthError):
    """The broker, or a service behind it, did not answer."""


class ArchiveError(DisthealthError):
    """An exported log is truncated, edited or not ours."""
