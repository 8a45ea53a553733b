"""Call a method on pages, and validate each vector that it returns."""

from collections.abc import Iterator, Sequence
from typing import Any

from writerbench.evaluation.distances import validate_embeddings
from writerbench.images.image_file import ImageFile
from writerbench.images.sequence import Pages
from writerbench.methods.adapter import MethodAdapter
from writerbench.utils.array_conversion import to_float_array
from writerbench.utils.errors import InputError, MethodError, format_truncated_list, wrap_method_errors
from writerbench_protocols.array_types import Floats


def embed_batch(method: MethodAdapter, files: Sequence[ImageFile], pages: Pages) -> Iterator[Floats]:
    """Call `embed_pages` once on `pages`, the images of `files`, and yield exactly one vector for each."""
    with wrap_method_errors(f"on one of the pages {format_truncated_list(files)}"):
        outputs = iter(method.embed_pages(pages))
    sentinel = object()
    for count, file in enumerate(files):
        with wrap_method_errors(f"on page {file}"):
            output = next(outputs, sentinel)
        if output is sentinel:
            raise MethodError(f"embed_pages returned {count} vectors for {len(files)} pages")
        yield validate_vector(output, method, file)
    with wrap_method_errors("after its last page"):
        if next(outputs, sentinel) is not sentinel:
            raise MethodError(f"embed_pages returned more than {len(files)} vectors for {len(files)} pages")


def validate_vector(output: Any, method: MethodAdapter, file: ImageFile) -> Floats:
    """Return `output` as a new one-dimensional array, since a method may reuse its buffer."""
    try:
        array = to_float_array(output, f"the embedding of page {file}")
        if not array.size or array.squeeze().ndim > 1:
            raise MethodError(f"page {file} gave shape {array.shape}; return one vector per page")
        if method.features and array.size != len(method.features):
            raise MethodError(f"page {file} gave {array.size} values for {len(method.features)} features")
        validate_embeddings(array.reshape(1, -1), method.metric, [file])
    except InputError as error:
        raise MethodError(str(error)) from None
    return array.flatten()


def validate_width(vector: Floats, expected_width: int, file: ImageFile) -> None:
    """Raise `MethodError` unless the `vector` of `file` has `expected_width` values."""
    if len(vector) != expected_width:
        raise MethodError(f"page {file} gave {len(vector)} values, but other pages gave {expected_width}")
