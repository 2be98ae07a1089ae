"""Frozen settings that check themselves, and changes to them given as text or JSON."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Literal, Self, get_args, get_origin

from recommenders.errors import RecommenderError

LARGEST = 10**12
TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Numbers must be positive, unless they are named in `MAY_BE_ZERO`."""

    MAY_BE_ZERO: ClassVar[tuple[str, ...]] = ()
    # A slip of the finger should be refused, not run out of memory.
    AT_MOST: ClassVar[dict[str, float]] = {}

    def __post_init__(self) -> None:
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            if get_origin(field.type) is Literal:
                if value not in (choices := get_args(field.type)):
                    raise RecommenderError(
                        f"{name} must be one of {', '.join(choices)}, not {value!r}."
                    )
            elif field.type is not bool:
                for number in value if isinstance(value, tuple) else [value]:
                    if not (0 < number <= LARGEST or (number == 0 and name in self.MAY_BE_ZERO)):
                        raise RecommenderError(
                            f"{name} must be positive and at most {LARGEST:,}, not {value}."
                        )
        for name, most in self.AT_MOST.items():
            if getattr(self, name) > most:
                raise RecommenderError(
                    f"{name} may be at most {most:,}, not {getattr(self, name):,}."
                )

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A copy with these values, which may be text. Unknown names are refused."""
        kinds = {field.name: field.type for field in fields(self)}
        values = {}
        for name, value in changes.items():
            if name not in kinds:
                known = f"Choose from: {', '.join(kinds)}." if kinds else "This model has none."
                raise RecommenderError(f"There is no setting {name!r}. {known}")
            try:
                values[name] = _converted(value, kinds[name])
            except (KeyError, TypeError, ValueError):
                raise RecommenderError(
                    f"Cannot set {name} to {value!r}. Give a value like {getattr(self, name)}."
                ) from None
        return replace(self, **values)


def _converted(value: Any, kind: Any) -> Any:
    if get_origin(kind) is tuple:
        parts = value.strip("()[] ").split(",") if isinstance(value, str) else value
        return tuple(_converted(part, get_args(kind)[0]) for part in parts if part != "")
    if kind is bool:
        return TRUTH[str(value).lower()]
    return kind(str(value)) if kind in (int, float) else value


@dataclass(frozen=True, kw_only=True)
class Training(Settings):
    """What the trainer needs to know of any model."""

    MAY_BE_ZERO: ClassVar[tuple[str, ...]] = ("weight_decay", "patience")

    steps: int  # at most
    epochs: float  # at most, so that a small log is not learned by heart
    batch_size: int  # over all processes
    learning_rate: float
    schedule: Literal["linear", "constant"] = "linear"  # linear: a warm-up, then down to zero
    optimizer: Literal["adamw", "adam"] = "adamw"  # adam adds the decay to the gradient
    weight_decay: float = 0.01
    max_gradient_norm: float = 0.5
    patience: int = 0  # epochs without a better validation loss; 0 never stops early
    compile: bool = False  # on a GPU, block by block


@dataclass(frozen=True, kw_only=True)
class Network(Training):
    """The shape of any transformer's blocks. Each kind adds a `dropout`."""

    MAY_BE_ZERO: ClassVar[tuple[str, ...]] = (*Training.MAY_BE_ZERO, "dropout")
    AT_MOST: ClassVar[dict[str, float]] = {"width": 2_048, "feed_forward": 8_192, "dropout": 0.99}

    width: int
    heads: int
    feed_forward: int

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width % self.heads:
            raise RecommenderError(f"{self.heads} heads do not divide a width of {self.width}.")
