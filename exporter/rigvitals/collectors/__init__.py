"""A collector is a callable that yields fresh samples. It may have a `close()` method.

It neither logs nor times itself. To say something, it raises one of the three exceptions below after
its last sample: the samples stand, and the scheduler logs each reason once. Any other exception
discards the round.
"""


class Outcome(Exception):
    """Each argument is one reason, in words that stay the same for as long as it holds."""


class Unavailable(Outcome):
    """This machine has nothing of the kind to read, which is no fault."""


class Incomplete(Outcome):
    """The collector works, but had to leave something out."""


class Failed(Outcome):
    """The collector is down."""
