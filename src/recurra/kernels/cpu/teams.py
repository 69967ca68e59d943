"""Threads that share each product of one shard, where there are fewer shards than threads.

The thread that took the shard leads. It posts each call on a board, and does any part that no
other has claimed by the time it gets there. So it never waits for a thread that has not come.
"""

from collections.abc import Sequence

from recurra.kernels.cpu.emit import Code, Module
from recurra.kernels.cpu.values import Int, Pointer

# A board is int64 and starts as zeros. Its first cache line has these, and five arguments.
_ROUND, _FUNCTION, _ARGUMENTS = range(3)
# Each further part has a line, which holds 2 * round - 1 once it is claimed, and 2 * round if done.
LINE_INTEGERS = 8
_CLOSED = -1


def board_of(boards: Pointer, team: Int, parts: Int) -> Pointer:
    return boards.after_integers(team * parts * LINE_INTEGERS)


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
        board.publish(_ROUND, board.integer(_ROUND) + 1)
    code.call(function, *arguments, spare, 0, parts)
    with code.when(parts > 1):
        code.call(code.module.once(_finish_function), board, spare, parts)


def close(code: Code, board: Pointer, parts: Int) -> None:
    with code.when(parts > 1):
        board.publish(_ROUND, code.integer(_CLOSED))


def assist(code: Code, board: Pointer, spare: Pointer, part: Int, parts: Int) -> None:
    """Do this part of each call, until the board closes."""
    seen = code.variable(code.integer(0))
    with code.when(part > 0), code.while_(lambda: seen.get() > _CLOSED):
        with code.while_(lambda: board.published(_ROUND).equals(seen.get())):
            code.pause()
        seen.set(board.published(_ROUND))
        _try_part(code, board, seen.get(), spare, part, parts)


def _try_part(
    code: Code, board: Pointer, round_: Int, spare: Pointer, part: Int, parts: Int
) -> None:
    # A claim of an earlier round fails, and the board stays as it is while a claim is open.
    claim = round_ * 2 - 1
    with code.when(board.raise_to(part * LINE_INTEGERS, claim) < claim):
        addresses = [board.pointer(_ARGUMENTS + n) for n in range(3)]
        numbers = [board.integer(_ARGUMENTS + n) for n in (3, 4)]
        code.call_address(board.integer(_FUNCTION), *addresses, *numbers, spare, part, parts)
        board.publish(part * LINE_INTEGERS, claim + 1)


def _finish_function(module: Module) -> Code:
    with module.function("finish", Pointer, Pointer, Int) as code:
        board, spare, parts = code.arguments
        round_ = board.integer(_ROUND)
        with code.loop(1, parts) as part:
            _try_part(code, board, round_, spare, part, parts)
        with code.loop(1, parts) as part:
            state = board.after_integers(part * LINE_INTEGERS)
            with code.while_(lambda: state.published(0) < round_ * 2):
                code.pause()
    return code
