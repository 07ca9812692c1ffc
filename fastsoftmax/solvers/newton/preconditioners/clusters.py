"""Clusters of classes that are mistaken for each other, and seldom for the rest.

Among classes the Hessian is a graph's Laplacian. Moving a whole cluster, say all kinds of shoe, has
far less curvature than its classes' own blocks suppose. So it gets a block of its own, as the coarse
level of an additive Schwarz method (Toselli and Widlund, 2005, chapter 3).
"""

import numpy as np

from ...._arrays import Array

_CONDUCTANCE = 0.2  # a cluster's links to the rest, over all links of the smaller side


def weakly_linked(links: Array) -> Array:
    """A row of ones and zeros for each cluster, from the curvature between each pair of classes."""
    links = links + links.T
    np.fill_diagonal(links, 0)
    members, volumes, found = np.eye(len(links)), links.sum(axis=1), []
    total = volumes.sum()
    # The last merger would make the complement of an earlier cluster, or of one class.
    for _ in range(len(links) - 1, 2, -1):
        cuts = links.sum(axis=1)
        closeness = links / (cuts + cuts[:, None] + 1e-300)
        kept, gone = divmod(int(closeness.argmax()), len(links))
        if kept == gone:
            break
        for values in members, volumes, links, links.T:
            values[kept] += values[gone]
            values[gone] = 0
        links[kept, kept] = 0
        if links[kept].sum() < _CONDUCTANCE * min(volumes[kept], total - volumes[kept]):
            found.append(members[kept].copy())
    return np.reshape(found, (-1, len(links)))
