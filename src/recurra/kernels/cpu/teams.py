"""Where there are fewer shards than threads, the others share each shard's large products.

The thread that took the shard leads. It posts each call on a board, and does any part that no
other has claimed by the time it gets there. So it never waits for a thread that has not come.
"""

from collections.abc import Sequence
from typing import Any

from recurra.kernels.cpu.emit import Code, Module
from recurra.kernels.cpu.memory import READ_COST
from recurra.kernels.cpu.values import Int, Pointer

# A board is int64 and starts as zeros. Its first cache line has these, and five arguments.
_POST, _FUNCTION, _ARGUMENTS = range(3)
# A post is twice the number of the call. Each further part has a line, which holds the post once
# that part is claimed, and one more when it is done.
LINE_INTEGERS = 8
_CLOSED = -1
# In multiplications: for each call, and for each number of its result.
_POSTING_COST, _FETCH_COST = 150_000, 96


def board_of(boards: Pointer, team: Int, parts: Int) -> Pointer:
    return boards.after_integers(team * parts * LINE_INTEGERS)


def is_worth_sharing(rows: Any, words: int, columns: int) -> Any:
    """Whether a product saves more than it costs to post it, and to fetch others' results."""
    return ((rows + READ_COST) * words - rows * _FETCH_COST) * columns > _POSTING_COST


def share(
    code: Code,
    board: Pointer,
    function: Code,
    arguments: Sequence[Pointer | Int],
    spare: Pointer,
    parts: Int,
) -> None:
    """Have `function(*arguments, spare, part, parts)` called for each part, and wait for all."""
    with code.when(parts > 1):
        board.set_integer(_FUNCTION, code.address_of(function))
        for number, argument in enumerate(arguments, _ARGUMENTS):
            board.set_integer(number, argument)
        board.publish(_POST, board.integer(_POST) + 2)
    code.call(function, *arguments, spare, 0, parts)
    with code.when(parts > 1):
        code.call(code.module.once(_finish_function), board, spare, parts)


def close(board: Pointer) -> None:
    board.publish(_POST, _CLOSED)


def assist(code: Code, board: Pointer, spare: Pointer, part: Int, parts: Int) -> None:
    """Do this part of each call, until the board closes."""
    seen = code.variable(code.integer(0))
    with code.while_(lambda: seen.get() > _CLOSED):
        code.wait(lambda: ~board.published(_POST).equals(seen.get()))
        seen.set(board.published(_POST))
        _try_part(code, board, seen.get(), spare, part, parts)


def _try_part(code: Code, board: Pointer, post: Int, spare: Pointer, part: Int, parts: Int) -> None:
    # A claim for an earlier call fails, and the board stays as it is while a claim is open.
    with code.when(board.update(part * LINE_INTEGERS, "max", post) < post):
        addresses = [board.pointer(_ARGUMENTS + n) for n in range(3)]
        numbers = [board.integer(_ARGUMENTS + n) for n in (3, 4)]
        code.call_address(board.integer(_FUNCTION), *addresses, *numbers, spare, part, parts)
        board.publish(part * LINE_INTEGERS, post + 1)


def _finish_function(module: Module) -> Code:
    with module.function("finish", Pointer, Pointer, Int) as code:
        board, spare, parts = code.arguments
        post = board.integer(_POST)
        with code.loop(1, parts) as part:
            _try_part(code, board, post, spare, part, parts)
        with code.loop(1, parts) as part:
            code.wait(lambda: board.published(part * LINE_INTEGERS) > post)
    return code
