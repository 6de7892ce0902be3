"""Reads api/functions/*.api. api/README.md describes the syntax."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from .kinds import KINDS, Form, Kind

FLAGS = {"anytime", "unlocked", "starts", "goes_on", "shortcut", "c_only", "mpi1", "removed",
         "foreign", "mpich"}
_NOT_FOR_THE_CORE = {"extra_state", "varargs", "argc_pointer", "argv_pointer", "any_comm"}
_PARAMETER = re.compile(r"(?:(out|inout|ref) )?(\w+)(?::([\w|]+))?(\?)?(?:\[(.+)\])?")


class TableError(Exception):
    """A mistake in a table, worded for whoever edits it."""


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Kind
    direction: str  # in, out, inout, or ref: in, but passed by address
    nullable: bool
    length: str  # empty for a scalar, "*" if the binding cannot know it
    condition: str  # when it is significant; empty for always

    @property
    def is_output(self) -> bool:
        return self.direction in ("out", "inout")


@dataclass
class Function:
    name: str  # without MPI_
    parameters: list[Parameter]
    flags: set[str]
    errors: str  # "handled", "file" or "returned"
    returns: Kind | None  # None for an error code
    owner: str  # whose handler hears of the core's failure, if not the usual one's
    call: str  # empty for another library's extension that Sluice lacks
    can_fail: bool
    holds: str = "process"  # whose locks it takes: "process", "channel" or "nothing"

    @property
    def core_parameters(self) -> list[Parameter]:
        return [p for p in self.parameters if p.kind.name not in _NOT_FOR_THE_CORE]

    @property
    def core_call(self) -> str:
        return self.call.replace("...", ", ".join(p.name for p in self.core_parameters))

    def is_in(self, abi: str) -> bool:
        if "mpich" in self.flags:
            return abi == "mpich"
        return abi != "standard" or "foreign" not in self.flags

    @property
    def in_fortran(self) -> bool:
        return self.errors != "returned" and "c_only" not in self.flags

    @property
    def records_language(self) -> bool:
        return self.in_fortran and any(p.kind.form is Form.CALLBACK or p.kind.name == "attribute"
                                       for p in self.parameters)

    @property
    def has_large_form(self) -> bool:
        return any(p.kind.large_type for p in self.parameters) and "removed" not in self.flags


@dataclass
class Area:
    name: str
    includes: list[str] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)

    def of(self, abi: str) -> Area:
        return Area(self.name, self.includes, [f for f in self.functions if f.is_in(abi)])


def _outside_brackets(text: str) -> Iterator[tuple[int, str]]:
    depth = 0
    for at, character in enumerate(text):
        depth -= character in ")]}"
        if depth == 0:
            yield at, character
        depth += character in "([{"


def _split(text: str) -> list[str]:
    cuts = [-1, *(at for at, c in _outside_brackets(text) if c == ","), len(text)]
    return [text[a + 1:b].strip() for a, b in zip(cuts, cuts[1:])] if text.strip() else []


def _kind(name: str) -> Kind:
    if name not in KINDS:
        raise TableError(f"unknown kind '{name}'")
    return KINDS[name]


def _earlier(name: str, known: dict[str, Function]) -> Function:
    if name not in known:
        raise TableError(f"@{name} names no earlier function of this file")
    return known[name]


def _parameters(text: str, known: dict[str, Function], condition: str = "") -> list[Parameter]:
    parameters = []
    for item in _split(text):
        if item.startswith("@"):
            parameters += _earlier(item[1:], known).parameters
        elif group := re.fullmatch(r"\{(.*)\} if (.*)", item):
            parameters += _parameters(group[1], known, group[2])
        elif one := _PARAMETER.fullmatch(item):
            direction, name, kind, nullable, length = one.groups("")
            parameters.append(Parameter(name, _kind(kind or name), direction or "in",
                                        bool(nullable), length, condition))
        else:
            raise TableError(f"cannot read the parameter '{item}'")
    return parameters


def _function(text: str, errors: str, known: dict[str, Function]) -> Function:
    name, _, _ = text.partition("(")
    end = next((at for at, c in _outside_brackets(text) if c == ")"), 0)
    tail = re.fullmatch(
        rf"(?: -> (\w+))?((?: (?:{'|'.join(FLAGS)}))*)(?: on (.+?))?(?: (=|do) (.+))?",
        text[end + 1:])
    if not end or not tail or not name.isidentifier():
        raise TableError("expected Name(parameters) [-> kind] [flags] [on owner] [= call]")
    returns, flags, owner, verb, call = tail.groups("")
    if not call and not {"foreign", "mpich"} & set(flags.split()):
        raise TableError("only another library's extension may have no call")
    call = re.sub(r"@(\w+)", lambda row: _earlier(row[1], known).call.partition("(")[2][:-1], call)
    return Function(name, _parameters(text[len(name) + 1:end], known), set(flags.split()), errors,
                    _kind(returns) if returns else None, owner, call, can_fail=verb == "=")


def entries(path: Path) -> Iterator[tuple[int, str]]:
    """Each entry's line number and text. An indented line continues the entry before it."""
    start, words = 0, list[str]()
    for number, line in enumerate(path.read_text().splitlines(), 1):
        more = line.partition("#")[0].split()
        if more and not line[0].isspace():
            if words:
                yield start, " ".join(words)
            start, words = number, []
        words += more
    if words:
        yield start, " ".join(words)


def read_area(path: Path) -> Area:
    area, errors, known = Area(path.stem), "handled", dict[str, Function]()
    holds = "process"
    for number, text in entries(path):
        word, _, rest = text.partition(" ")
        if word == "include":
            area.includes += rest.split()
        elif word == "errors" and rest in ("file", "returned"):
            errors = rest
        elif word == "holds" and rest in ("process", "channel", "nothing"):
            holds = rest
        else:
            try:
                function = _function(text, errors, known)
            except TableError as error:
                raise TableError(f"{path}:{number}: {error}") from None
            function.holds = holds
            known[function.name] = function
            area.functions.append(function)
    return area


def read_areas(folder: Path) -> list[Area]:
    return [read_area(path) for path in sorted(folder.glob("*.api"))]
