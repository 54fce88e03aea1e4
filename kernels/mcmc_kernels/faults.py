"""What a kernel raises when a user's function breaks its contract."""


class Fault(Exception):
    """The message is a predicate, such as "is +inf". The Python layer adds which function it was, and where."""
