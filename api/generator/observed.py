"""The hook for observers, which src/observe/observer.h describes.

Each function has a twin that shows the call to the observers and makes the core's call between
them. The twins work on the core's values, so one set serves all ABIs.
"""

from __future__ import annotations

import re

from .arguments import Argument
from .c_text import NOTICE, Signature, declare, indent, join_lines, wrap
from .kinds import Form
from .table import Area, Function, Parameter

_FORMS = {Form.NUMBER: "NUMBER", Form.INT: "NUMBER", Form.ENUM: "NUMBER", Form.FLAG: "NUMBER",
          Form.HANDLE: "HANDLE", Form.BUFFER: "BUFFER", Form.STATUS: "STATUS",
          Form.STRING: "STRING"}
# The words of a core call whose value only the binding knows. It passes them on to the twin.
_FROM_THE_BINDING = re.compile(r"\b(?:LARGE|FORM|ABI_\w+)\b")


def is_observed(function: Function, area: Area) -> bool:
    return (bool(function.call) and not function.returns and "unlocked" not in function.flags
            and function.errors != "returned"
            and not any(header.startswith("binding/") for header in area.includes))


def _binding_words(function: Function) -> list[str]:
    return list(dict.fromkeys(_FROM_THE_BINDING.findall(function.call)))


def twin_call(function: Function) -> str:
    names = [*(p.name for p in function.core_parameters), *_binding_words(function)]
    return f"observed_{function.name}({', '.join(names)})"


def _core_type(function: Function, parameter: Parameter) -> str:
    signature = Signature(function, large=function.has_large_form)
    c_type = Argument(signature, parameter, "NULL").crossing().c_type
    is_numbers = parameter.length and parameter.kind.form not in (Form.HANDLE, Form.STATUS)
    if is_numbers and parameter.direction == "in" and not c_type.startswith("const"):
        return f"const {c_type}"
    return c_type


def _prototype(function: Function) -> str:
    parameters = [*(declare(_core_type(function, p), p.name) for p in function.core_parameters),
                  *(f"int {word.lower()}" for word in _binding_words(function))]
    return f"int observed_{function.name}({', '.join(parameters) or 'void'})"


def _is_array(parameter: Parameter) -> bool:
    return bool(parameter.length) and parameter.kind.form is not Form.STRING


def _parameter(parameter: Parameter) -> str:
    kind = parameter.kind
    object_kind = kind.conversion.upper() if kind.form is Form.HANDLE else "NONE"
    return (f'{{"{parameter.name}", PARAMETER_IS_{_FORMS.get(kind.form, "OTHER")}, '
            f"OBJECT_{object_kind}, {parameter.is_output:d}, {_is_array(parameter):d}}},")


def _argument(function: Function, parameter: Parameter) -> str:
    name = parameter.name
    if parameter.kind.form is Form.CALLBACK:
        return f"{{.pointer = &{name}}},"
    if "*" not in _core_type(function, parameter):
        return f"{{.number = {name}}},"
    if not _is_array(parameter):
        return f"{{.pointer = {name}}},"
    length = "-1" if parameter.length == "*" else parameter.length
    return f"{{.pointer = {name}, .length = {name} ? {length} : 0}},"


class _Movement:
    """The members of a struct movement, found by the standard's names for the parameters."""

    def __init__(self, function: Function):
        self.function = function
        self.parameters = {p.name: p for p in function.parameters}

    def _first(self, *names: str, otherwise: str = "") -> str:
        return next((name for name in names if name in self.parameters), otherwise)

    def _data(self, buffer: str) -> str:
        """A buffer's count and datatype are the first that follow it."""
        later = self.function.parameters[self.function.parameters.index(self.parameters[buffer]):]
        count = next((p.name for p in later if p.kind.name in ("count", "large_count")), "1")
        if "partitions" in self.parameters:
            count += " * partitions"
        return f"{buffer}, {count}, {next(p.name for p in later if p.kind.name == 'datatype')}"

    def _messages(self) -> list[str]:
        members = []
        if "dest" in self.parameters:
            data, tag = self._data(self._first("sendbuf", "buf")), self._first("sendtag", "tag")
            members.append(f"messages.send = leg_of(buffer_of_user({data}), dest, {tag})")
        buffer = self._first("recvbuf", "buf")
        if self.parameters[buffer].is_output:
            members.append(f"messages.receive = leg_of(buffer_of_user({self._data(buffer)}), "
                           f"{self._first('source', otherwise='MPI_ANY_SOURCE')}, "
                           f"{self._first('recvtag', 'tag', otherwise='MPI_ANY_TAG')})")
        if "SEND_STANDARD" in self.function.core_call:
            members.append("send_mode = &send_mode")
        return members

    def _blocks(self, side: str, buffer: str) -> str:
        if not buffer:
            return "NO_BLOCKS"
        types = self._first(f"{side}types", f"{side}type", "datatype")
        if f"{side}counts" not in self.parameters:
            count = self._first(f"{side}count", "count", "recvcount", otherwise="0")
            return f"blocks_of({buffer}, {count}, {types})"
        displacements = self._first(f"{side[0]}displs", "displs", otherwise="NULL")
        letter = "w" if types.endswith("s") else "v"
        return f"blocks_{letter}({buffer}, {side}counts, {displacements}, {types})"

    def _collective(self) -> list[str]:
        kind = re.sub(r"^I|(_block|v|w)?(_init)?$", "", self.function.name).upper()
        return [f"collective.kind = COLL_{kind}",
                f"collective.in = {self._blocks('send', self._first('sendbuf'))}",
                f"collective.out = {self._blocks('recv', self._first('recvbuf', 'buffer'))}",
                f"collective.op = {self._first('op', otherwise='NULL')}",
                f"collective.root = {self._first('root', otherwise='0')}",
                "collective.topology = comm->topology"]

    def _one_sided(self) -> list[str]:
        target = (f"{self._first('target_count', otherwise='1')}, "
                  f"{self._first('target_datatype', 'datatype')}")
        return [f"one_sided.target = place_of(target_rank, target_disp, {target})",
                *(f"one_sided.{'result' if self.parameters[name].is_output else 'origin'} = "
                  f"buffer_of_user({self._data(name)})"
                  for name in ("origin_addr", "result_addr") if name in self.parameters)]

    def _file(self) -> list[str]:
        member = "read" if self.parameters["buf"].is_output else "written"
        return [f"file_data.{member} = buffer_of_user({self._data('buf')})"]

    def members(self, area: Area) -> list[str]:
        """Empty if the function moves no data."""
        has_data = "datatype" in self.parameters or "sendtype" in self.parameters
        if area.name == "coll":
            family, members = "COLLECTIVE", self._collective()
        elif area.name == "p2p" and has_data:
            family, members = "MESSAGES", self._messages()
        elif "target_disp" in self.parameters:
            family, members = "ONE_SIDED", self._one_sided()
        elif area.name == "io" and has_data and "buf" in self.parameters:
            family, members = "FILE", self._file()
        else:
            return []
        form = ("PERSISTENT" if self.function.name.endswith("_init") else
                "NONBLOCKING" if "request" in self.parameters else "BLOCKING")
        return [f"family = MOVES_{family}", f"form = FORM_{form}", *members,
                *(f"{p.kind.conversion or 'status'} = {p.name}" for p in self.parameters.values()
                  if p.name in ("comm", "win", "fh", "op", "request", "status"))]


def _twin(function: Function, area: Area) -> list[str]:
    parameters, lines = function.core_parameters, []
    if any(p.kind.form is Form.STATUS and p.direction == "out" and not p.length
           for p in parameters):
        lines += ["struct status ignored = STATUS_EMPTY;", "if (!status) status = &ignored;"]
    if "SEND_STANDARD" in function.core_call:
        lines.append("enum send_mode send_mode = SEND_STANDARD;")
    lines.append(f"struct observed_call seen = {{.function = FUNCTION_{function.name}}};")
    if parameters:
        lines += ["static const struct call_parameter parameters[] = {",
                  *indent(map(_parameter, parameters)), "};",
                  "const struct argument arguments[] = {",
                  *indent(_argument(function, p) for p in parameters), "};",
                  f"seen.argument_count = {len(parameters)};",
                  "seen.parameters = parameters;", "seen.arguments = arguments;"]
    if members := _Movement(function).members(area):
        lines += ["seen.movement = &(struct movement){",
                  *indent(f".{member}," for member in members), "};"]
    lines.append("observers_before(&seen);")
    call = _FROM_THE_BINDING.sub(lambda word: word[0].lower(), function.core_call)
    call = call.replace("SEND_STANDARD", "send_mode")
    if function.can_fail:
        lines.append(f"return observers_after(&seen, {call});")
    else:
        lines += [f"{call};", "return observers_after(&seen, MPI_SUCCESS);"]
    return ["", wrap(f"{_prototype(function)} {{"), *indent(lines), "}"]


def _observed(areas: list[Area]) -> list[tuple[Function, Area]]:
    return [(function, area) for area in areas for function in area.functions
            if is_observed(function, area)]


def twin_prototypes(area: Area) -> list[str]:
    return [wrap(f"COLD HIDDEN {_prototype(function)};") for function, _ in _observed([area])]


def twins(areas: list[Area]) -> str:
    observed = _observed(areas)
    headers = {"binding/rules.h", "object/callback.h", "observe/observer.h", "mpit/movement.h",
               "world/world.h", *(header for _, area in observed for header in area.includes)}
    return join_lines([
        f"/* The MPI calls of an observed job. {NOTICE} */",
        *(f'#include "{header}"' for header in sorted(headers)), "",
        "typedef int rank_range[3];",
        *(line for function, area in observed for line in _twin(function, area))])


def function_numbers(areas: list[Area]) -> str:
    return join_lines([
        f"/* The MPI functions that an observer sees. {NOTICE} */", "#pragma once", "",
        "enum mpi_function {",
        *(f"    FUNCTION_{function.name}," for function, _ in _observed(areas)), "};"])
