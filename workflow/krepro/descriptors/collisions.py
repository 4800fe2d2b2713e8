"""Keep two ops from writing one file, or one archive key, differently."""

from krepro.errors import KreproError
from krepro.model.op import Op


class Claims:
    """Which op has put what at each place. Windows and macOS take both cases for one file."""

    def __init__(self, *, ignores_case: bool = True) -> None:
        self._ignores_case = ignores_case
        self._first: dict[str, tuple[Op, str, object]] = {}

    def is_new(self, op: Op, place: str, content: object) -> bool:
        """False if an op has put the very same there, as with a matcher that two ops share."""
        key = place.lower() if self._ignores_case else place
        if key not in self._first:
            self._first[key] = (op, place, content)
            return True
        first, its_place, its_content = self._first[key]
        if (its_place, its_content) != (place, content):
            raise KreproError(
                f"{op.path} and {first.path} would both ship {place}, and differently; "
                "remove one, or give it another `descriptors.folder` or `archive.prefix`"
            )
        return False
