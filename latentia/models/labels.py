"""A vector of 0/1 labels whose common rate is summed out."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import betaln, check_parameters
from pymc.distributions.distribution import Discrete, SymbolicRandomVariable
from pymc.distributions.shape_utils import convert_shape, rv_size_is_none
from pymc.pytensorf import normalize_rng_param
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param


class LabelsRV(SymbolicRandomVariable):
    name = "labels"
    extended_signature = "[rng],[size],(),(),(n)->[rng],(n)"
    _print_name = ("Labels", "\\operatorname{Labels}")

    @classmethod
    def rv_op(cls, a: Any, b: Any, zeros: Any, *, size: Any = None, rng: Any = None) -> TensorVariable:
        """`zeros` gives the vector its length, in a form from which PyTensor can read shapes."""
        a, b, zeros = map(pt.as_tensor, (a, b, zeros))
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        inner = [rng.type(), size.type(), a.type(), b.type(), zeros.type()]
        batch = None if rv_size_is_none(size) else inner[1]
        next_rng, rate = pt.random.beta(*inner[2:4], size=batch, rng=inner[0], return_next_rng=True)
        next_rng, labels = pt.random.bernoulli(rate[..., None] + inner[4], rng=next_rng, return_next_rng=True)
        return cls(inputs=inner, outputs=[next_rng, labels.astype("int8")])(rng, size, a, b, zeros)


class Labels(Discrete):
    r"""A vector of 0/1 labels with one Beta-distributed rate, which is summed out.

    With :math:`v` ones among :math:`n` labels,

    .. math:: p(g) = \frac{B(a + v,\; b + n - v)}{B(a, b)}

    Parameters
    ----------
    a, b : float or scalar tensor
        The Beta prior of the rate. The default, 1 and 1, makes every number of ones equally likely.
    shape, dims
        The length of the vector, or the name of its dimension.

    Examples
    --------
    >>> import latentia as lt, pymc as pm
    >>> with pm.Model(coords={"patient": ["p1", "p2", "p3"]}):
    ...     rows = lt.Labels("rows", a=1, b=1, dims="patient")
    """

    rv_type = LabelsRV
    rv_op = LabelsRV.rv_op

    @classmethod
    def dist(cls, a: Any = 1.0, b: Any = 1.0, *, shape: Any = None, **kwargs: Any) -> TensorVariable:
        shape = convert_shape(kwargs.pop("size", None) if shape is None else shape)
        if shape is None or len(shape) != 1:
            raise ValueError(f"Labels is a vector: give one length, by shape= or dims=; got {shape}.")
        for name, value in {"a": a, "b": b}.items():
            symbolic = isinstance(value, Variable)
            if np.ndim(value) != 0 or not (symbolic or 0 < value < np.inf):
                raise ValueError(f"{name} must be one positive, finite number; got {value!r}.")
        return super().dist([pt.cast(a, "floatX"), pt.cast(b, "floatX"), pt.zeros(shape)], **kwargs)

    def support_point(rv: TensorVariable, *parameters: Any) -> TensorVariable:
        return pt.zeros_like(rv)

    def logp(value: TensorVariable, a: Any, b: Any, zeros: Any) -> TensorVariable:
        ones = pt.sum(pt.cast(value, "floatX"), axis=-1)
        density = betaln(a + ones, b + value.shape[-1] - ones) - betaln(a, b)
        binary = pt.all(pt.eq(value, 0) | pt.eq(value, 1), axis=-1)
        return check_parameters(pt.switch(binary, density, -np.inf), a > 0, b > 0, msg="a > 0, b > 0")
