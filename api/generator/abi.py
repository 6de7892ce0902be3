"""abi_values.h: one ABI's constants, and conversions between them and the core's."""

from pathlib import Path

from .c_text import NOTICE, indent, join_lines
from .constants import Family
from .kinds import ENUM_TYPES


def _own_name(name: str) -> str:
    return "ABI_" + name.partition("_")[2]


def _pairs(family: Family, abi: str) -> list[tuple[int, int, str]]:
    """The ABI's value, the core's value and the name of each constant that both have."""
    return [(int(c.values[abi], 0), c.standard, c.name) for c in family.standard
            if abi in c.values]


def _switch(cases: dict[int, str]) -> list[str]:
    guard = ["if (likely(value >= 0)) return value;"] if max(cases) < 0 else []
    return [*guard, "switch (value) {",
            *(f"case {value}: return {result};" for value, result in sorted(cases.items())), "}"]


def _enum_bodies(family: Family, abi: str) -> tuple[list[str], list[str]]:
    pairs = _pairs(family, abi)
    # A value that means nothing to the program must not mean something to the core.
    inward = {c.standard: "MEANINGLESS" for c in family.standard}
    inward |= {theirs: name for theirs, _, name in pairs}
    outward = {ours: _own_name(name) for _, ours, name in pairs}
    if family.name != "error":
        return [*_switch(inward), "return value;"], [*_switch(outward), "return value;"]
    # The codes that a program adds follow MPI_ERR_LASTCODE.
    return ([*_switch(inward),
             "if (value < ABI_ERR_LASTCODE) return value < 0 ? value : MEANINGLESS;",
             "return (int)((unsigned)value - ABI_ERR_LASTCODE + MPI_ERR_LASTCODE);"],
            [*_switch(outward),
             "if (value < MPI_ERR_LASTCODE) return value < 0 ? value : ABI_ERR_OTHER;",
             "return (int)((unsigned)value - MPI_ERR_LASTCODE + ABI_ERR_LASTCODE);"])


def _bits_bodies(family: Family, abi: str) -> tuple[list[str], list[str]]:
    pairs = _pairs(family, abi)
    known = sum(theirs for theirs, _, _ in pairs)
    return ([f"return (value & ~{known} ? MEANINGLESS_BIT : 0)",
             *(f"    | (value & {theirs} ? {name} : 0)" for theirs, _, name in pairs), "    ;"],
            ["return 0",
             *(f"    | (value & {name} ? {theirs} : 0)" for theirs, _, name in pairs), "    ;"])


def _conversions(family: Family, abi: str) -> list[str]:
    if all(theirs == ours for theirs, ours, _ in _pairs(family, abi)):
        bodies = ["return value;"], ["return value;"]
    else:
        bodies = (_bits_bodies if family.sort == "bits" else _enum_bodies)(family, abi)
    c_type = "int64_t" if ENUM_TYPES.get(family.name) == "MPI_Offset" else "int"
    return [line for suffix, body in zip(("in", "out"), bodies) for line in
            [f"static inline {c_type} {family.name}_{suffix}({c_type} value) {{",
             *indent(body), "}"]]


def abi_values(templates: Path, families: list[Family], abi: str) -> str:
    lines = [f"/* The {abi} ABI's constants, and conversions to and from the core's. {NOTICE} */",
             "#pragma once", "", '#include "base/error.h"', "",
             "enum { MEANINGLESS = -32767, MEANINGLESS_BIT = 1 << 30 };", "",
             (templates / "callbacks.h.in").read_text()]
    for family in families:
        if family.sort != "handle":
            lines += [f"#define {_own_name(c.name)} ({c.values[abi]})"
                      for c in family.constants if abi in c.values]
        if family.sort in ("enum", "bits"):
            lines += _conversions(family, abi)
        lines.append("")
    return join_lines(lines)
