"""Parts that several messages share."""

import errno
from collections.abc import Mapping, Sequence


def listed(names: Sequence[str], most: int, separator: str = ", ") -> str:
    """The first names, and how many are left."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return separator.join(names[:most]) + rest


def applicable(notes: Mapping[str, object]) -> tuple[str, ...]:
    """The notes whose condition is true."""
    return tuple(note for note, applies in notes.items() if applies)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def is_out_of_memory(error: BaseException | None) -> bool:
    """Also if a library has wrapped the failure in an error of its own."""
    if error is None:
        return False
    return (
        isinstance(error, MemoryError)
        or (isinstance(error, OSError) and error.errno == errno.ENOMEM)
        or is_out_of_memory(error.__context__)
    )


def system_failure(error: BaseException) -> str | None:
    """The cause and the remedy, if the error is one of memory or of the file system."""
    if is_out_of_memory(error):
        return "Out of memory. Crop the scan, or use a machine with more."
    if not isinstance(error, OSError):
        return None
    where = f" ({error.filename})" if error.filename else ""
    return f"{error.strerror or error}{where}. Check the path, its permissions and free space."
