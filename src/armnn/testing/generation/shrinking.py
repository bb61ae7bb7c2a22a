"""Makes a failing case simple by lowering the numbers that it was drawn from."""

from collections.abc import Callable, Iterator, Sequence

from armnn.testing.generation.draw import Draw, MisfitError


def shrink_choices(
    draw: Callable[[Sequence[int] | None], Draw],
    start: Sequence[int] | None,
    still_fails: Callable[[tuple[int, ...]], bool],
) -> tuple[int, ...]:
    """Return the simplest choices found that still fail. `draw` replays some."""
    best = draw(start).choices
    tried = {tuple(best)}
    improved = True
    while improved:
        improved = False
        position = 0
        while position < len(best):
            for proposal in _simpler(best, position):
                try:
                    choices = draw(proposal).choices
                except MisfitError:
                    continue
                if (len(choices), choices) >= (len(best), best) or tuple(choices) in tried:
                    continue
                tried.add(tuple(choices))
                if still_fails(tuple(choices)):
                    best, improved = choices, True
                    break
            position += 1
    return tuple(best)


def _simpler(choices: list[int], position: int) -> Iterator[list[int]]:
    before, value, after = choices[:position], choices[position], choices[position + 1 :]
    for lower in sorted({0, 1, value // 2, value - 1}):
        if 0 <= lower < value:
            yield [*before, lower, *after]
            # A lower count, such as a rank, leaves choices over that would shift the later ones.
            yield from ([*before, lower, *after[dropped:]] for dropped in (1, 2, 3))
