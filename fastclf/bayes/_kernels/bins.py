"""A numeric column's bins: finding their edges, a value's bin, and what moved edges divide."""

from ..._core.jit import Array, inline, kernel

_FEW_EDGES, _AT_ONCE = 64, 512  # to compare a run of values with each is faster than to search


@inline
def _count_below(rising: Array, value: float) -> int:
    low, count = 0, len(rising)
    while count > 1:
        half = count >> 1
        low, count = low + half * (rising[low + half - 1] < value), count - half
    return low + (rising[low] < value) if count else 0


@kernel
def find_bins(values: Array, edges: Array, out: Array) -> None:
    """Write each value's bin, or -1 for NaN."""
    if len(edges) > _FEW_EDGES:
        for at, value in enumerate(values):
            out[at] = _count_below(edges, value) if value == value else -1
        return
    for start in range(0, len(values), _AT_ONCE):
        own, codes = values[start : start + _AT_ONCE], out[start:]
        for at in range(len(own)):
            codes[at] = 0 if own[at] == own[at] else -1
        for edge in edges:
            for at in range(len(own)):
                codes[at] += own[at] > edge


@kernel
def find_codes(columns: Array, keys: Array, stops: Array, are_bins: Array, out: Array) -> None:
    """Write the codes of `columns` (columns, rows), whose edges or categories end at `stops`."""
    for at in range(len(columns)):
        values, codes, own = columns[at], out[at], keys[stops[at - 1] if at else 0 : stops[at]]
        find_bins(values, own, codes)
        for row in range(0 if are_bins[at] else len(values)):
            if not (0 <= codes[row] < len(own) and own[codes[row]] == values[row]):
                codes[row] = -1


@kernel
def cut_quantiles(lows: Array, highs: Array, ends: Array, n_bins: int, edges: Array) -> int:
    """Write the `edges` that cut rising cells into up to `n_bins` bins, and return their number.

    `ends` are the cells' cumulative weights.
    """
    count, previous = 0, -1
    for number in range(1, min(n_bins, len(lows))):
        last = number - 1  # of the cells below the edge
        if len(lows) > n_bins:
            last = _count_below(ends[:-2], ends[-1] * (number / n_bins - 1e-12))
        if last != previous:
            middle = highs[last] / 2 + lows[last + 1] / 2
            edges[count] = middle if middle < lows[last + 1] else highs[last]
            count, previous = count + 1, last
    return count


@inline
def _weight_up_to(values: Array, ends: Array, edge: float) -> float:
    count = _count_below(values, edge)
    count += count < len(values) and values[count] == edge
    return ends[count - 1] if count else 0.0


@kernel
def keep_near_edges(values: Array, ends: Array, old: Array, slack: float, edges: Array) -> bool:
    """Replace each of `edges` by the nearest `old` one, if less weight than `slack` lies between.

    `ends` are the cumulative weights of the rising `values`. Return whether the edges still rise.
    """
    rises, first = True, 0
    for at in range(len(edges)):
        rank, least = _weight_up_to(values, ends, edges[at]), slack
        for number in range(first, len(old)):
            gap = _weight_up_to(values, ends, old[number]) - rank
            if abs(gap) < least:
                edges[at], least, first = old[number], abs(gap), number
            if gap >= 0:
                break
        rises &= at == 0 or edges[at] > edges[at - 1]
    return rises


@inline
def _quantile_of(ends: Array, cell: int, size: int) -> int:
    return int((ends[cell] + (ends[cell - 1] if cell else 0.0)) / 2 / ends[-1] * size)


@kernel
def thin(order: Array, differs: Array, weights: Array, size: int, ends: Array, out: Array) -> int:
    """Group items by value, or into `size` quantiles if the values are over twice as many.

    `order` sorts them, and `differs` tells in that order where the next value is another. Write
    each item's group to `out[0]`, and each group's median item to `out[1]`. `out[2]` and `ends`
    are scratch. Return the number of groups.
    """
    groups, medians, stops = out[0], out[1], out[2]
    n_cells, total = 0, 0.0
    for at, item in enumerate(order):
        total += weights[item]
        ends[n_cells], stops[n_cells] = total, at + 1
        n_cells += at == len(differs) or differs[at]
    ends, n_groups, first = ends[:n_cells], 0, 0
    for cell in range(n_cells):
        is_last = n_cells <= 2 * size or cell + 1 == n_cells
        if is_last or _quantile_of(ends, cell + 1, size) > _quantile_of(ends, cell, size):
            middle = ((ends[first - 1] if first else 0.0) + ends[cell]) / 2
            medians[n_groups] = order[stops[first + _count_below(ends[first:cell], middle)] - 1]
            for at in range(stops[first - 1] if first else 0, stops[cell]):
                groups[order[at]] = n_groups
            n_groups, first = n_groups + 1, cell + 1
    return n_groups


@kernel
def add_by_group(rows: Array, groups: Array, out: Array) -> None:
    """Add each of `rows` to its group's row of `out`."""
    for at, group in enumerate(groups):
        for column in range(rows.shape[1]):
            out[group, column] += rows[at, column]


@kernel
def find_shares(values: Array, weights: Array, olds: Array, news: Array, shares: Array) -> None:
    """Fill `shares` (old, new, classes + 1), of zeros, from the `weights` (values, classes).

    `olds` and `news` are the levels' upper ends. The last column is for all classes together, and
    serves a class that has no weight in an old level. A level without any goes where it ends.
    """
    n_old, n_new, pooled = len(shares), shares.shape[1], weights.shape[1]
    old = new = 0
    for at, value in enumerate(values):
        while old + 1 < n_old and olds[old] < value:
            old += 1
        while new + 1 < n_new and news[new] < value:
            new += 1
        own, total = shares[old, new], 0.0
        for code in range(pooled):
            own[code] += weights[at, code]
            total += weights[at, code]
        own[pooled] += total
    for old in range(n_old):
        at_end = _count_below(news[: n_new - 1], olds[old]) if old < len(olds) else n_new - 1
        for code in range(pooled, -1, -1):
            total = 0.0
            for new in range(n_new):
                total += shares[old, new, code]
            for new in range(n_new):
                if total:
                    shares[old, new, code] /= total
                elif code < pooled:
                    shares[old, new, code] = shares[old, new, pooled]
                else:
                    shares[old, new, code] = new == at_end
