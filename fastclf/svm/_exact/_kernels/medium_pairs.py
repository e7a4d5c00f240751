"""One class against several others in turn, by the solver's loop. See `medium_pairs`."""

from ...._core.jit import Array, inline, kernel
from ...._core.parallel import ThreadPool
from ..._gram._kernels.blocks import pack_right
from .loop import CONVERGED, Workspace, smo_loop
from .pairs import BatchOutput, Classes, keep_solution
from .state import LoopSettings, State
from .survey import duality_gap, snap_if_none_is_free, survey
from .update import NOWHERE, CachedMatrix, Segment


@inline
def _with_class(
    pool: ThreadPool, matrix: CachedMatrix, rows: Array, buffers: Array
) -> CachedMatrix:
    """Put `rows` in the second segment, with nothing cached, and unpin the first's Gram rows."""
    params, points, (first, second), negligible, is_rough = matrix
    for slot in range(len(first.slots.owner)):
        first.slots.is_pinned[slot] = False
    slots = second.slots
    for slot, row in enumerate(slots.owner):
        if row != NOWHERE:
            slots.slot_of[row], slots.owner[slot], slots.is_pinned[slot] = NOWHERE, NOWHERE, False
    slots.cursor[0] = 0
    pack_right(second.right, pool, points, rows, buffers)
    segments = first, Segment(len(rows), second.right, slots, second.boxes)
    return CachedMatrix(params, points, segments, negligible, is_rough)


@inline
def _first_state(room: State, classes: Classes, rows: Array, a: int, b: int) -> State:
    """Return the pair's state at zero, in the memory of `room`."""
    (coef, neg_gradient, lower, upper), n = room.variables, 0
    for at in range(len(coef)):
        coef[at] = neg_gradient[at] = lower[at] = upper[at] = 0
    for own, other in (a, b), (b, a):
        sign = 1.0 if own < other else -1.0
        for place in range(classes.starts[own], classes.starts[own + 1]):
            room.rows[n], neg_gradient[n], bound = rows[place], sign, sign * classes.costs[place]
            lower[n], upper[n], n = min(bound, 0.0), max(bound, 0.0), n + 1
    room.status[0]["n_selected"] = room.status[0]["n_steps"] = 0
    return State(room.rows[:n], room.variables, room.sign_bounds, room.is_selected, room.status)


@kernel
def solve_in_turn(
    pool: ThreadPool,
    matrix: CachedMatrix,
    memory: tuple[State, Workspace],
    settings: LoopSettings,
    members: tuple[Classes, Array],
    pairs: tuple[int, Array],
    output: BatchOutput,
) -> None:
    """Try the `pairs` of the class in the first segment with each of the others.

    `members` are all classes, and their rows end to end. A pair that is solved is no longer open.
    """
    (room, workspace), (classes, rows), (a, others) = memory, members, pairs
    for b in others:
        state = _first_state(room, classes, rows, a, b)
        own = _with_class(pool, matrix, state.rows[matrix.segments[0].size :], workspace.buffers)
        if smo_loop(pool, own, state, workspace, settings) == CONVERGED:
            variables, n, status = state.variables, len(state.rows), state.status[0]
            snap_if_none_is_free(variables, n)
            intercept = survey(state)[1]
            figures = (
                intercept,
                status["Gmax"] - status["Gmin"],
                duality_gap(variables, n, intercept),
            )
            keep_solution(classes, a, b, variables.coef, status["n_steps"], figures, output)
