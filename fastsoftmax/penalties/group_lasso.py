"""The group lasso (Yuan and Lin, 2006): a feature leaves the model for all classes at once."""

import numpy as np

from .._arrays import Array
from .._kernels.proximal.norms import row_lengths
from .elastic_net import ElasticNet


class GroupLasso(ElasticNet):
    centres = is_grouped = True

    def pooled(self, products: Array) -> Array:
        return np.einsum("ij->i", products)[:, None]

    def sizes(self, coef: Array) -> Array:
        return row_lengths(coef)[:, None]
