"""The types of a model's inputs and outputs."""

import enum
from dataclasses import dataclass
from typing import Any


class Kind(enum.Enum):
    """Numbered as LitheTypeKind."""

    TENSOR = 0
    TUPLE = 1
    SEQUENCE = 2
    OPTIONAL = 3
    DATA = 4
    CLOSURE = 5


@dataclass(frozen=True)
class Type:
    kind: Kind
    text: str
    dtype: str
    """A tensor's element type, as NumPy and ml_dtypes name it, or "string"."""
    shape: tuple[int | str | None, ...]
    """A tensor's extents. A dynamic one is its name, or None if it has none."""
    children: tuple["Type", ...]
    """A tuple's fields, or the element of a sequence or an optional."""

    def __repr__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Signature:
    inputs: dict[str, Type]
    outputs: dict[str, Type]
    output_names: tuple[str, ...]
    """In the model's order. Unlike `outputs`, it repeats a name that the model lists twice."""


def read_type(description: Any) -> Type:
    kind, text, dtype, shape, children = description
    extents = tuple(None if extent == "" else extent for extent in shape)
    return Type(Kind(kind), text, dtype, extents, tuple(map(read_type, children)))


def read_ports(description: Any) -> dict[str, Type]:
    return {name: read_type(value_type) for name, value_type in description}


def read_signature(inputs: Any, outputs: Any) -> Signature:
    return Signature(read_ports(inputs), read_ports(outputs), tuple(name for name, _ in outputs))
