"""The exceptions that users see."""


class KdqnError(Exception):
    """A fault that the user can mend. The message names the cause; no traceback is shown."""


class NotFound(KdqnError):
    """What the user has named does not exist."""
