"""Seed and restore random generators: the global ones, and those that a method references."""

import gc
import random
import sys
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from writerbench.utils.errors import InputError
from writerbench.utils.import_scope import is_project_file, is_project_module

MAX_SEED = 2**32 - 1
MAX_VISITED_OBJECTS = 20_000
MAX_CONTAINER_SIZE = 1000


@dataclass(frozen=True)
class RandomGenerator:
    """One interface to the generators of Python, NumPy and torch.

    Attributes:
        salt: Mixed into each seed, so that generators in different states give different streams.
    """

    get_state: Callable[[], Any]
    set_state: Callable[[Any], object]
    set_seed: Callable[[int], object]
    salt: int = 0


def wrap_generator(value: Any) -> RandomGenerator | None:
    """Return `value` as a `RandomGenerator`, or None if it is not a generator that can be seeded."""
    torch = sys.modules.get("torch")
    value_type = type(value)
    if issubclass(value_type, np.random.Generator):
        bit_generator = value.bit_generator
        set_state = partial(setattr, bit_generator, "state")
        salt = zlib.crc32(repr(bit_generator.state).encode())
        return RandomGenerator(
            lambda: bit_generator.state, set_state, lambda seed: set_state(type(bit_generator)(seed).state), salt
        )
    if issubclass(value_type, np.random.RandomState):
        return RandomGenerator(value.get_state, value.set_state, value.seed, zlib.crc32(value.get_state()[1]))
    if value_type is random.Random:
        return RandomGenerator(value.getstate, value.setstate, value.seed, zlib.crc32(repr(value.getstate()).encode()))
    if torch and issubclass(value_type, torch.Generator):
        return RandomGenerator(value.get_state, value.set_state, value.manual_seed, value.initial_seed() % 2**32)
    return None


def find_generators(owner: Any) -> list[RandomGenerator]:
    """Return the generators that the function or object `owner` references, searching breadth-first."""
    generators, queue = [], deque([owner])
    visited: set[int] = set()
    while queue and len(visited) < MAX_VISITED_OBJECTS:
        if id(value := queue.popleft()) not in visited:
            visited.add(id(value))
            if generator := wrap_generator(value):
                generators.append(generator)
            else:
                queue.extend(list_references(value))
    return generators


def list_references(value: Any) -> Iterable[Any]:
    """Return the objects that `value` references. The globals of libraries and large containers are excluded."""
    if type(value) is FunctionType:
        module_name = str(value.__module__)
        is_library = module_name != "__main__" and not is_project_file(value.__code__.co_filename, module_name)
        return [value.__closure__, value.__defaults__, value.__kwdefaults__, None if is_library else value.__globals__]
    if issubclass(type(value), ModuleType):
        return vars(value).values() if is_project_module(value) else ()
    if issubclass(type(value), type):
        module = sys.modules.get(value.__module__)
        is_library = module is not None and value.__module__ != "__main__" and not is_project_module(module)
        return () if is_library else [*vars(value).values(), *value.__bases__]
    if type(value) is dict:
        items = value.items() if len(value) <= MAX_CONTAINER_SIZE else ()
        return [item for key, item in items if not (type(key) is str and key.startswith("__"))]
    if type(value) in (list, tuple, set) and len(value) > MAX_CONTAINER_SIZE:
        return ()
    # `from random import randint` binds a method of the global generator, which is seeded separately.
    return [item for item in gc.get_referents(value) if not is_global_generator(item)]


def is_global_generator(value: Any) -> bool:
    """Return whether `value` is the instance behind the module-level functions of `random` or `numpy.random`."""
    return value is random.seed.__self__ or value is np.random.rand.__self__  # type: ignore[attr-defined]


def list_global_generators() -> list[RandomGenerator]:
    """Return the global generators of Python and NumPy, and those of torch if it is loaded."""
    generators = [
        RandomGenerator(random.getstate, random.setstate, random.seed),
        RandomGenerator(np.random.get_state, np.random.set_state, np.random.seed),
    ]
    if torch := sys.modules.get("torch"):
        for generator in (torch.default_generator, *torch.cuda.default_generators):
            generators.append(RandomGenerator(generator.get_state, generator.set_state, generator.manual_seed))
    return generators


@contextmanager
def preserve_rng_states(generators: Sequence[RandomGenerator]) -> Iterator[None]:
    """Restore the state of each of `generators` after the enclosed code."""
    with ExitStack() as stack:
        for generator in generators:
            stack.callback(generator.set_state, generator.get_state())
        yield


@contextmanager
def preserve_global_rng_states() -> Iterator[None]:
    """Restore the global generators after the enclosed code, so that validation does not affect a training loop."""
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_available():
        torch.cuda.init()  # creates the generators of the GPUs
    try:
        with preserve_rng_states(list_global_generators()):
            yield
    finally:
        if not torch and "torch" in sys.modules:
            sys.modules["torch"].seed()  # as after a fresh import


@contextmanager
def seed_temporarily(seed: int, generators: Sequence[RandomGenerator] = ()) -> Iterator[None]:
    """Seed the global generators and `generators` for the enclosed code, and restore their states afterwards."""
    generators = [*list_global_generators(), *generators]
    if cv2 := sys.modules.get("cv2"):  # its state cannot be read; seed 0 is the state of a new process
        generators.append(RandomGenerator(lambda: 0, cv2.setRNGSeed, lambda seed: cv2.setRNGSeed(seed >> 1)))
    with preserve_rng_states(generators):
        for generator in generators:
            generator.set_seed(seed ^ generator.salt)
        yield


def seed_global_generators(seed: int) -> None:
    """Seed the global generators of Python and NumPy, and those of torch if it is loaded."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)  # also seeds the devices that are not yet initialised


def validate_seed(seed: int) -> None:
    """Raise `InputError` unless every generator accepts `seed`."""
    if not 0 <= seed <= MAX_SEED:
        raise InputError(f"seed must be from 0 to {MAX_SEED}, got {seed}")
