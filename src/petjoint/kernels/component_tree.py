"""The tree of an image's hot regions: a node is one connected region above one level.

Nodes are numbered from the hottest level down, so a child always comes before its parent.
"""

import numpy as np

from petjoint.kernels.compiling import kernel


@kernel
def _root(links: np.ndarray, voxel: int) -> int:
    while links[voxel] != voxel:
        links[voxel] = links[links[voxel]]
        voxel = links[voxel]
    return voxel


@kernel
def build_tree(levels: np.ndarray, order: np.ndarray, strides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each voxel's smallest node (or −1), and each node's parent (or −1).

    `levels` is flat and has a border of zeros; `order` lists the other voxels from the hottest down.
    """
    links = np.full(levels.size, -1, np.int32)
    nodes = np.full(levels.size, -1, np.int32)
    open_node = np.full(levels.size, -1, np.int32)
    parents = np.full(order.size, -1, np.int32)
    absorbed = np.empty(order.size, np.int32)
    count = first = 0
    while first < order.size:
        last, absorbed_count = first, 0
        while last < order.size and levels[order[last]] == levels[order[first]]:
            voxel = order[last]
            links[voxel] = own = voxel
            for stride in strides:
                for neighbour in (voxel - stride, voxel + stride):
                    if links[neighbour] < 0:
                        continue
                    other = _root(links, neighbour)
                    if open_node[other] >= 0:
                        # Until this level is done, a closed node remembers one of its voxels.
                        absorbed[absorbed_count], parents[open_node[other]] = open_node[other], other
                        open_node[other] = -1
                        absorbed_count += 1
                    if other != own:
                        if levels[other] >= levels[own]:
                            links[own], own = other, other
                        else:
                            links[other] = own
            last += 1
        for voxel in order[first:last]:
            root = _root(links, voxel)
            if open_node[root] < 0:
                open_node[root] = count
                count += 1
            nodes[voxel] = open_node[root]
        for node in absorbed[:absorbed_count]:
            parents[node] = open_node[_root(links, parents[node])]
        first = last
    return nodes, parents[:count].copy()


@kernel
def _extreme_along(image: np.ndarray, voxel: int, stride: int, steps: float, sign: float) -> float:
    """The highest (sign 1) or lowest (−1) value within so many steps, short of the negative border."""
    extreme = image[voxel]
    while steps > 0 and image[voxel + stride] >= 0:
        voxel += stride
        extreme += sign * min(steps, 1.0) * max(sign * (image[voxel] - extreme), 0.0)
        steps -= 1
    return extreme


@kernel
def sum_edges(
    image: np.ndarray,
    nodes: np.ndarray,
    count: int,
    strides: np.ndarray,
    areas: np.ndarray,
    reach_vox: np.ndarray,
    coldest: float,
    offset: float,
) -> np.ndarray:
    """What each node adds to the sums over its children's surfaces, for `sum_below` to complete.

    The columns are the area, and times that: the lowest uptake just outside, and its relative difference from
    the highest just inside. `image` is negative on its border, where there is no surface.
    """
    sums = np.zeros((count, 3))
    for voxel in range(nodes.size):
        node = nodes[voxel]
        if node < 0:
            continue
        for axis in range(3):
            for stride in (-strides[axis], strides[axis]):
                outer, beyond = nodes[voxel + stride], image[voxel + stride]
                if outer == node or beyond >= image[voxel] or beyond < 0:
                    continue
                hot = _extreme_along(image, voxel, -stride, reach_vox[axis] - 0.5, 1.0)
                cold = max(
                    _extreme_along(image, voxel + stride, stride, reach_vox[axis] - 0.5, -1.0), coldest
                )
                # The face bounds this node and its ancestors, up to the one that takes in the neighbour.
                for column, value in enumerate((1.0, cold, (hot - cold) / (hot + cold + offset))):
                    sums[node, column] += areas[axis] * value
                    if outer >= 0:
                        sums[outer, column] -= areas[axis] * value
    return sums


@kernel
def sum_below(parents: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """The total amount of each node and all that it holds."""
    totals = amounts.copy()
    for node, parent in enumerate(parents):
        if parent >= 0:
            totals[parent] += totals[node]
    return totals


@kernel
def best_of_their_size(
    parents: np.ndarray,
    scores: np.ndarray,
    sizes: np.ndarray,
    factor: float,
    values: np.ndarray,
    power: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The nodes with a positive score that none around or inside them beats, within that factor of size.

    Also each node's mean of `values` over those rivals and itself, weighted by that power of their scores.
    """
    best, weights = scores > 0, scores**power
    totals, sums = weights.copy(), weights * values
    for node in np.flatnonzero(best):
        outer = parents[node]
        while outer >= 0 and sizes[outer] < factor * sizes[node]:
            best[outer if scores[outer] < scores[node] else node] = False
            for one, other in ((node, np.int64(outer)), (np.int64(outer), node)):
                totals[one] += weights[other]
                sums[one] += weights[other] * values[other]
            outer = parents[outer]
    return best, sums / totals


@kernel
def innermost(parents: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """For each node, the smallest chosen node that is or holds it, or −1. A last −1 stands for no node."""
    holder = np.full(parents.size + 1, -1, np.int32)
    for node in range(parents.size - 1, -1, -1):
        holder[node] = node if chosen[node] else holder[parents[node]]
    return holder
