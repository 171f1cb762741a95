"""Skeletons as graphs."""

from itertools import pairwise

import numpy as np
from scipy.sparse.csgraph import shortest_path

from models.tasks.skeleton.pose_classification.spec import Graph

# Each layout's centre, and its bones as chains of joints.
_LAYOUTS = {
    "nvidia": (
        0,
        "0-1-4-7-9-11 7-13 0-2-5-8-10-12 8-14 0-3-6-15 15-16-18 15-17-19 1-20-6-21-2 20-22-24 21-23-25 "
        "26-24-28 30-24-32 27-25-29 31-25-33",
    ),
    "openpose": (1, "4-3-2-1-5-6-7 2-8-9-10 5-11-12-13 1-0 16-14-0-15-17"),
    "human3.6m": (8, "3-2-1-0-4-5-6 1-7-4 7-8-9-10 13-12-11-9-14-15-16"),
    "ntu-rgb+d": (20, "0-1-20-2-3 20-4-5-6-7-22-21 20-8-9-10-11-24-23 0-12-13-14-15 0-16-17-18-19"),
    "ntu_edge": (2, "0-1-2-3 1-4-5-6-7-21-20 1-8-9-10-11-23-22 0-12-13-14-15 0-16-17-18-19"),
    "coco": (0, "15-13-11-12-14-16 9-7-5-6-8-10 5-11 6-12 5-3-1-0-2-4-6 1-2"),
}
LAYOUTS = {
    name: Graph(
        edges=[bone for chain in chains.split() for bone in pairwise(map(int, chain.split("-")))], center=centre
    )
    for name, (centre, chains) in _LAYOUTS.items()
}


def joints_of(graph: Graph) -> int:
    return 1 + max([graph.center, *map(max, graph.edges)])


def _links_and_depths(graph: Graph, joints: int) -> tuple[np.ndarray, np.ndarray]:
    links = np.eye(joints)
    for first, second in graph.edges:
        links[first, second] = links[second, first] = 1
    return links, shortest_path(links, unweighted=True, indices=graph.center)


def adjacency(graph: Graph, joints: int, strategy: str) -> np.ndarray:
    """ST-GCN's partitioned adjacency, as [subsets, from, to]. The weights into each joint sum to 1."""
    links, depths = _links_and_depths(graph, joints)
    source, target = depths[:, None], depths[None]
    subsets = {
        "uniform": [np.ones_like(links)],
        "distance": [np.eye(joints), 1 - np.eye(joints)],
        "spatial": [source == target, source < target, source > target],
    }[strategy]
    return (np.stack(subsets) * links / links.sum(0)).astype(np.float32)


def parents(graph: Graph, joints: int) -> np.ndarray:
    """Each joint's neighbour towards the centre, or itself if it has none."""
    links, depths = _links_and_depths(graph, joints)
    nearer = (links > 0) & (depths[:, None] < depths[None])
    return np.where(nearer.any(0), nearer.argmax(0), np.arange(joints))
