"""User-facing exceptions. Each message is one line that names the cause."""


class LuxarError(Exception):
    """Base class: interfaces report these as a message, without a traceback."""


class StoreError(LuxarError):
    """A store cannot be opened or read."""


class RenderError(LuxarError):
    """A frame cannot be rendered completely."""
