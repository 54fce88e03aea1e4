"""What a kernel raises when a user's function breaks its contract."""


class Fault(Exception):
    """The message is a predicate, such as "returned NaN". The Python layer adds which function it was, and where."""


class InfiniteDensity(Fault):
    """A term of the log-density is +inf."""


class WrongShape(Fault):
    """The result does not fit the outputs, which therefore hold nothing worth showing."""
