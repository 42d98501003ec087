"""The one exception that users see."""


class KdqnError(Exception):
    """A fault that the user can mend. The message names the cause; no traceback is shown."""
