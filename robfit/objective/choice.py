"""Options that are given as an object or by its name."""

from typing import ClassVar, Self

from robfit.errors import one_of


class Choice:
    """A kind of option. A subclass that sets `names` can be asked for by any of them."""

    names: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def named(cls) -> dict[str, type[Self]]:
        """Every subclass that has a name, by name."""
        found = dict.fromkeys(vars(cls).get("names", ()), cls)
        for subclass in cls.__subclasses__():
            found |= subclass.named()
        return found

    @classmethod
    def parse(cls, argument: str, given: object) -> Self:
        """The object itself, or the one that a name stands for, with default settings."""
        if isinstance(given, cls):
            return given
        if isinstance(given, type) and issubclass(given, cls):
            return given()
        named = cls.named()
        return named[one_of(argument, given, named)]()

    @property
    def label(self) -> str:
        """How the summary describes this choice."""
        return repr(self)
