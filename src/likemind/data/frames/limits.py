"""Limits far above real use, past which a file is refused before it can exhaust the machine."""

from likemind._core.errors import LikemindError
from likemind._core.memory import require_memory

LONGEST_LINE = 8 * 2**20  # bytes
MOST_COLUMNS = 20_000
DEEPEST_NESTING = 32
MOST_FILES = 100_000
MOST_SHEET_CELLS = 100_000_000  # in the rectangle around all that a sheet holds
# A packed file may unpack to this many times its size, and always to the allowance.
MOST_EXPANSION, UNPACKED_ALLOWANCE = 200, 128 * 2**20
_BYTES_PER_CELL = 16
_CELLS_NOT_WORTH_CHECKING = 10_000_000


def check_lines(content: bytes, name: str) -> None:
    start = 0
    while start + LONGEST_LINE < len(content):
        if (end := content.rfind(b"\n", start, start + LONGEST_LINE + 1)) < 0:
            line = content[:start].count(b"\n") + 1
            raise LikemindError(
                f"{name}, line {line}: a line may be up to {LONGEST_LINE >> 20} MB long."
            )
        start = end + 1


def check_shape(rows: int, columns: int, name: str) -> None:
    if columns > MOST_COLUMNS:
        raise LikemindError(f"{name} has {columns:,} columns, and the limit is {MOST_COLUMNS:,}.")
    if rows * columns > _CELLS_NOT_WORTH_CHECKING:
        remedy = "Export fewer rows or columns."
        require_memory(rows * columns * _BYTES_PER_CELL, f"Reading {name}", remedy)


def check_unpacked(size: int, packed_size: int, name: str) -> None:
    if size <= UNPACKED_ALLOWANCE:
        return
    if size > MOST_EXPANSION * packed_size:
        raise LikemindError(
            f"{name} unpacks to more than {MOST_EXPANSION} times its size, which is the limit. "
            "If it is real data, unpack it first."
        )
    require_memory(size, f"Unpacking {name}", "Split it into parts.")


def too_deep(place: str) -> LikemindError:
    return LikemindError(f"{place}: JSON may be nested up to {DEEPEST_NESTING} levels deep.")
