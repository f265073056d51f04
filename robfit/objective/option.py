"""What losses, penalties, families, leverage weights and rules have in common."""

from typing import Any, ClassVar


class Option:
    """A value of one of `fit`'s options. `robfit.options` has the names of the built-in ones."""

    @property
    def label(self) -> str:
        """How the summary describes it."""
        return repr(self)


class Extensible(Option):
    """A kind of option that users may subclass. A subclass that sets `names` answers to them."""

    names: ClassVar[tuple[str, ...]] = ()
    custom: ClassVar[dict[str, Any]]  # each kind has its own table of users' names

    def __init_subclass__(cls) -> None:
        for name in vars(cls).get("names", ()):
            cls.custom[name.lower()] = cls
