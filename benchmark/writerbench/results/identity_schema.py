"""The records that identify the method and the fit behind a result, and their comparison."""

import math

import numpy as np
from pydantic import BaseModel

from writerbench_protocols.array_types import Floats

ROUNDING_TOLERANCE = 1e-4  # relative to a vector's norm
OTHER_HARDWARE_TOLERANCE = 0.15  # bfloat16 on a GPU against float32 on a CPU
NOISE_FACTOR = 6
PROJECTED_WIDTH = 32


def project_vector(values: Floats) -> list[float]:
    """Return a count sketch of `values`, which preserves their relative distances. Files store it, so it is fixed."""
    signs = np.random.RandomState(0).randint(2, size=values.size) * 2.0 - 1  # NumPy freezes this generator's stream
    return np.bincount(np.arange(values.size) % PROJECTED_WIDTH, signs * values.ravel()).tolist()


class ProbeOutput(BaseModel):
    """A method's output for a few fixed inputs.

    Attributes:
        vectors: For each input, the output, projected to at most 32 values.
        noise: The relative difference between two identical calls.
        hardware: The processor and the device.
    """

    vectors: dict[str, list[float]] = {}
    noise: float = 0.0
    hardware: str = ""

    def is_close_to(self, other: "ProbeOutput | None", tolerance: float = ROUNDING_TOLERANCE) -> bool:
        """Return whether the outputs agree, up to rounding, on every input that both probes have."""
        if other is None:
            return True
        tolerance = tolerance if self.hardware == other.hardware else OTHER_HARDWARE_TOLERANCE
        tolerance += NOISE_FACTOR * max(self.noise, other.noise)
        pairs = [(vector, other.vectors[key]) for key, vector in self.vectors.items() if key in other.vectors]
        return all(
            len(first) == len(second) and math.dist(first, second) <= tolerance * math.hypot(*first)
            for first, second in pairs
        )


class MethodIdentity(BaseModel):
    """The identity of a method or a post-processor, apart from its seed and training data.

    Attributes:
        definition: A digest of the function or class.
        modules: A digest of each loaded module of its project, without comments and docstrings.
        inputs: A digest of each option's value, with the contents of any file or directory that it names.
        probe: Its output under seed 0; for a method with a fit, the output of that fit.
        initial_weights: For a method with a fit, the arrays that it holds when it is built with seed 0.
    """

    definition: str
    modules: dict[str, str]
    inputs: dict[str, str]
    probe: ProbeOutput = ProbeOutput()
    initial_weights: ProbeOutput = ProbeOutput()

    def has_edited_modules(self, other: "MethodIdentity") -> bool:
        """Return whether a module that both identities list differs. Modules that only one lists are ignored."""
        return any(other.modules.get(name, digest) != digest for name, digest in self.modules.items())

    def list_differences(self, other: "MethodIdentity", compare_probes: bool = True) -> list[str]:
        """Return a list of the first difference from `other` in code, options or weights; empty if there is none."""
        if self.definition != other.definition or self.has_edited_modules(other):
            return ["code"]
        if any(other.inputs.get(key, digest) != digest for key, digest in self.inputs.items()):
            return ["options or their files"]
        has_different_output = compare_probes and not self.probe.is_close_to(other.probe)
        if has_different_output or not self.initial_weights.is_close_to(other.initial_weights):
            return ["weights or libraries"]
        return []


class FitReference(BaseModel):
    """The fit that a result was measured with.

    Attributes:
        digest: A digest of its arrays. The name of its file under `fits/` ends in the first 8 characters.
        seed: The seed that it was trained with, if recorded.
        code: A digest of the code that trained it, if recorded.
        file: The name of the file that `fitted=` loaded it from.
    """

    digest: str
    seed: int | None = None
    code: str | None = None
    file: str | None = None

    @property
    def key(self) -> tuple[str, int | None]:
        """The digest and the seed, which are equal for all results of one training run."""
        return self.digest, self.seed
