"""What the torch modules of a server or pipeline did for one request."""

from msgspec import Struct

from backport_evidence.model.cost import Count


class Encoding(Struct, frozen=True):
    """One call of a module that is given tokens, such as a text encoder."""

    real: int
    padded: int
    seconds: float

    @property
    def padding(self) -> int:
        return self.padded - self.real

    def __str__(self) -> str:
        return f"{self.real} tokens in {self.padded}, {self.seconds * 1000:.3g} ms"


class ModuleRun(Struct, frozen=True):
    """One component that ran, with all its layers, in any of the processes."""

    name: str  # such as "WanPipeline.text_encoder"
    class_name: str = ""
    compute: tuple[str, ...] = ()  # the devices that its layers computed on
    parameters: tuple[str, ...] = ()  # the devices of its weights
    dtypes: tuple[str, ...] = ()  # of its weights, and of what they gave
    encodings: tuple[Encoding, ...] = ()
    compiled: bool = False  # It or a part of it is, and was seen only from outside.


class ModuleSample(Struct, frozen=True):
    """The components that one request ran. It refers to no file, so it can be stored."""

    modules: tuple[ModuleRun, ...]
    gaps: tuple[str, ...] = ()  # sentences that say what may have run unobserved
    count: Count = Count()  # empty unless it was asked for
