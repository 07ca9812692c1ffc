"""Clusters of classes that are mistaken for each other, and seldom for the rest.

Among classes the Hessian is a graph's Laplacian. Moving a whole cluster, say all kinds of shoe, has
far less curvature than its classes' own blocks suppose. So it gets a block of its own, as the
coarse level of an additive Schwarz method (Toselli and Widlund, 2005, chapter 3).
"""

import numpy as np

from ...._arrays import Array

_CONDUCTANCE = 0.2  # a cluster's links to the rest, over all links of the smaller side
MOST_CLASSES = 128  # the search takes the cube of their number


def weakly_linked(links: Array) -> Array:
    """A row of ones and zeros for each cluster, from the curvature between each pair of classes.

    The closest two are merged until two are left. A merger counts if it has far fewer links to the
    rest than either part had, and few beside those within.
    """
    links = links + links.T
    np.fill_diagonal(links, 0)
    members, volumes, found = np.eye(len(links)), links.sum(axis=1), []
    total = volumes.sum()
    for _ in range(len(links) - 2):
        cuts = links.sum(axis=1)
        closeness = links / (cuts + cuts[:, None] + 1e-300)
        kept, gone = divmod(int(closeness.argmax()), len(links))
        if kept == gone:
            break
        for values in members, volumes, links, links.T:
            values[kept] += values[gone]
            values[gone] = 0
        links[kept, kept] = 0
        cut, volume = links[kept].sum(), min(volumes[kept], total - volumes[kept])
        if cut < min(_CONDUCTANCE * volume, cuts[kept] / 2, cuts[gone] / 2):
            # Moving a cluster is the same as moving the rest back.
            found.append(abs(members[kept] - members[kept, 0]))
    clusters = np.unique(np.reshape(found, (-1, len(links))), axis=0)
    return clusters[(clusters.sum(axis=1) > 1) & (clusters.sum(axis=1) < len(links) - 1)]
