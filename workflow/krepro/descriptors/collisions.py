"""Keep two ops from shipping different content under the same path or archive key."""

from krepro.errors import KreproError
from krepro.model.op import Op


class Claims:
    """A record of which op has put what content at each path or key.

    By default case is ignored, as the file systems of Windows and macOS ignore it.
    """

    def __init__(self, *, ignores_case: bool = True) -> None:
        self._ignores_case = ignores_case
        self._first: dict[str, tuple[Op, str, object]] = {}

    def claim(self, op: Op, place: str, content: object) -> bool:
        """Record that an op puts `content` at `place`, and return whether it is the first to do so.

        Two ops may ship the same content there, such as a shared matcher. Different content is an
        error.
        """
        key = place.lower() if self._ignores_case else place
        if key not in self._first:
            self._first[key] = (op, place, content)
            return True
        first_op, first_place, first_content = self._first[key]
        if (first_place, first_content) != (place, content):
            raise KreproError(
                f"{op.path} and {first_op.path} would both ship {place}, with different content; "
                "remove one of the ops, or give it another `descriptors.folder` or `archive.prefix`"
            )
        return False
