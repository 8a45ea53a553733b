"""Normalise the optional members of a user's function or object. No other code inspects those members."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from writerbench.images.sequence import Pages
from writerbench.methods.interface import Feature, validate_distance
from writerbench.methods.method_options import VARIADIC_KINDS
from writerbench.utils.errors import InputError, wrap_method_errors
from writerbench_protocols.array_types import Floats

LabelRequirement = Literal["none", "optional", "required"]
LABEL_PARAMETER_NAMES = ("writers", "labels", "y")


class MethodAdapter:
    """The members of `writerbench.Method`, each normalised to one type, for the function or instance `source`.

    Attributes:
        class_name: The class or function name, which a saved fit must match.
        is_batched: Whether `source` defines `embed_pages` itself.
        label_requirement: Whether `fit` requires, accepts or does not take labels.
    """

    def __init__(self, source: Any) -> None:
        self.class_name: str = getattr(source, "__name__", type(source).__name__)
        self.is_batched = getattr(source, "embed_pages", None) is not None
        self.embed_pages = source.embed_pages if self.is_batched else create_batch_function(source)
        self.state: Callable[[], Mapping[str, Any]] | None = get_callable(source, "state")
        self.restore: Callable[[dict[str, Any]], object] | None = get_callable(source, "restore")
        if callable(self.state) != callable(self.restore):
            raise InputError("a method must define both state() and restore(state), or neither")
        self.fit, self.label_requirement = normalize_fit(getattr(source, "fit", None))
        self.cache_key = get_cache_key(source)
        self.metric = validate_distance(getattr(source, "metric", "cosine"))
        self.rerank: Callable[[Floats], Any] | None = get_callable(source, "rerank")
        features = getattr(source, "features", None)  # may be the layers of a network
        self.features = tuple(map(parse_feature, features)) if isinstance(features, list | tuple) else ()
        self.describe: Callable[[str, Floats], Floats] | None = getattr(source, "describe", None)
        self.plot: Callable[[Pages, Sequence[str]], Any] | None = getattr(source, "plot", None)
        self.colour = bool(getattr(source, "colour", getattr(source, "color", None)))
        trained_on, tuned_on = getattr(source, "trained_on", None), getattr(source, "tuned_on", ())
        self.trained_on = None if trained_on is None else str(trained_on)
        self.tuned_on: tuple[str, ...] = (tuned_on,) if isinstance(tuned_on, str) else tuple(tuned_on)


def get_callable(source: Any, name: str) -> Any:
    """Return the attribute `name` of `source` if it is callable, or else None."""
    member = getattr(source, name, None)
    return member if callable(member) else None


def get_cache_key(source: Any) -> str | None:
    """Return the `cache_key` that `source` or its own class defines. An inherited key does not cover a subclass."""
    is_defined = any("cache_key" in getattr(owner, "__dict__", ()) for owner in (source, type(source)))
    member = getattr(source, "cache_key", None) if is_defined else None
    key = member() if callable(member) else member
    return None if key is None else str(key)


def create_batch_function(source: Any) -> Callable[[Pages], Iterable[Any]]:
    """Return `embed_pages` for a method that has only `embed`, or is a function."""
    embed = getattr(source, "embed", source)
    if not callable(embed):
        raise InputError(
            f"{type(source).__name__} is not a method: it must define embed(page) or be a function of a page"
        )
    return lambda pages: pages.map_here(embed)


def normalize_fit(fit: Any) -> tuple[Callable[[Any, list[str] | None], object] | None, LabelRequirement]:
    """Return `fit` as a function of pages and writers, and whether its signature takes labels."""
    if fit is None:
        return None, "none"
    for parameter in list(inspect.signature(fit).parameters.values())[1:]:
        requirement: LabelRequirement = "required" if parameter.default is parameter.empty else "optional"
        # Any other parameter with a default, such as `epochs=10`, does not take labels.
        takes_labels = requirement == "required" or parameter.name in LABEL_PARAMETER_NAMES
        if takes_labels and parameter.kind not in VARIADIC_KINDS:
            break
    else:
        return lambda pages, _: fit(pages), "none"
    if parameter.kind is parameter.POSITIONAL_ONLY:
        return fit, requirement
    return lambda pages, writers: fit(pages, **{parameter.name: writers}), requirement


def parse_feature(value: Any) -> Feature:
    """Return the `Feature` for an element of `features`: a `Feature`, a name, a dictionary or a tuple."""
    with wrap_method_errors("reading its features"):
        if isinstance(value, Mapping):
            value = Feature(**value)
        elif not isinstance(value, Feature):
            value = Feature(value) if isinstance(value, str) else Feature(*value)
    validate_distance(value.metric)
    return value
