"""What small requests share that differ only in their elements.

Checking such a request, encoding it and reading its reply take far longer than answering it, and
most are like an earlier one.
"""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from sumac import _pb as pb
from sumac._operands import ROLES
from sumac._options import Options
from sumac._results import Results, results_of_work
from sumac._streams import field_head
from sumac._types import Array, DType, Shape

_MOST_TEMPLATES = 1024
_PLAIN_TYPES = frozenset([str, int, bool, type(None)])
# Even a plain value of the others becomes an array.
_NO_ARRAYS = Options.__optional_keys__ - {*ROLES, "bins"}


def likeness_of(x: Array, ops: object, axis: object, options: Mapping[str, object]) -> Hashable:
    """Equal for requests that differ only in their elements. None if that is not quickly told."""
    if x.dtype.hasobject:
        return None
    if type(ops) is str and not options and (axis is None or type(axis) is int):
        return x.dtype, x.shape, ops, axis
    values = (
        *(ops if type(ops) is list or type(ops) is tuple else [ops]),
        *(axis if type(axis) is list or type(axis) is tuple else [axis]),
        *options.values(),
    )
    # True equals 1, and yet is no axis.
    types = tuple(map(type, values))
    if not _PLAIN_TYPES.issuperset(types) or not _NO_ARRAYS.issuperset(options):
        return None
    count = len(ops) if type(ops) is list or type(ops) is tuple else -1
    return x.dtype, x.shape, values, types, count, type(axis), tuple(options)


class Template:
    """`attributes` are those of a request, but for its elements, of which it has `size` bytes."""

    def __init__(self, attributes: Mapping[str, Any], message: pb.ReduceRequest, size: int) -> None:
        self.attributes = {**attributes, "_source": None, "_arrays": None, "_template": self}
        self.size = size
        # A message that comes twice is merged, so the elements can follow all the rest.
        head = field_head(pb.Tensor.DATA_FIELD_NUMBER, size)
        head = field_head(pb.ReduceRequest.TENSOR_FIELD_NUMBER, len(head) + size) + head
        head = message.SerializeToString() + head
        # With the elements after it, a ReduceBatchRequest of this one request.
        self.item_head = (
            field_head(pb.ReduceBatchRequest.REQUESTS_FIELD_NUMBER, len(head) + size) + head
        )
        # Of each result, as the caller gets it.
        self._forms: list[tuple[str, int, DType, Shape]] = []

    def learn(self, results: Results) -> None:
        self._forms = [(op, each.nbytes, each.dtype, each.shape) for op, each in results.items()]

    def results(self, response: pb.ReduceResponse) -> Results | None:
        """None unless they are like those that it has learned."""
        tensors = response.results
        if not self._forms or len(tensors) != len(self._forms):
            return None
        results = results_of_work(response)
        for i, (op, size, dtype, shape) in enumerate(self._forms):
            data = tensors[i].data
            if len(data) != size:
                return None
            results[op] = (
                np.ndarray(shape, dtype, bytearray(data))
                if shape
                else np.frombuffer(data, dtype)[0]
            )
        return results


_templates: dict[Hashable, Template] = {}
find_template = _templates.get


def keep_template(likeness: Hashable, template: Template) -> None:
    if len(_templates) >= _MOST_TEMPLATES:
        _templates.clear()
    _templates[likeness] = template
