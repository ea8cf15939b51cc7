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
def measure_nodes(
    image: np.ndarray,
    nodes: np.ndarray,
    parents: np.ndarray,
    strides: np.ndarray,
    spacing_mm: np.ndarray,
    steepest_per_mm: float,
) -> np.ndarray:
    """Rows of each node's voxel count, sum, surface, summed relative slope across that surface, and peak.

    `image` is negative on its border, where there is no surface.
    """
    sums = np.zeros((parents.size, 5))
    for voxel in range(nodes.size):
        node = nodes[voxel]
        if node < 0:
            continue
        value = image[voxel]
        sums[node, 0] += 1
        sums[node, 1] += value
        sums[node, 4] = max(sums[node, 4], value)
        for axis in range(3):
            for neighbour in (voxel - strides[axis], voxel + strides[axis]):
                outer, beyond = nodes[neighbour], image[neighbour]
                if outer == node or beyond >= value or beyond < 0:
                    continue
                # The face bounds this node and its ancestors, up to the one that takes in the neighbour.
                area = 1 / spacing_mm[axis]
                slope = area * min(
                    2 * (value - beyond) / (value + beyond) / spacing_mm[axis], steepest_per_mm
                )
                sums[node, 2] += area
                sums[node, 3] += slope
                if outer >= 0:
                    sums[outer, 2] -= area
                    sums[outer, 3] -= slope
    for node, parent in enumerate(parents):
        if parent >= 0:
            for column in range(4):
                sums[parent, column] += sums[node, column]
            sums[parent, 4] = max(sums[parent, 4], sums[node, 4])
    return sums.T


@kernel
def best_below(parents: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The highest score of each node and all that it holds."""
    best = scores.copy()
    for node, parent in enumerate(parents):
        if parent >= 0:
            best[parent] = max(best[parent], best[node])
    return best


@kernel
def sum_below(parents: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """The total amount of each node and all that it holds."""
    totals = amounts.copy()
    for node, parent in enumerate(parents):
        if parent >= 0:
            totals[parent] += totals[node]
    return totals


@kernel
def outermost(parents: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """For each node, the largest chosen node that holds it, or −1."""
    holder = np.full(parents.size, -1, np.int32)
    for node in range(parents.size - 1, -1, -1):
        if parents[node] >= 0 and holder[parents[node]] >= 0:
            holder[node] = holder[parents[node]]
        elif chosen[node]:
            holder[node] = node
    return holder
