"""The C binding: for each function, check and convert, call the core, and convert back."""

from __future__ import annotations

import re
from dataclasses import replace

from .arguments import PEERS, Argument
from .c_text import (NOTICE, Signature, declare, indent, is_openmpi_extension, join_lines,
                     signatures, wrap)
from .kinds import Form
from .observed import is_observed, twin_call, twin_prototypes
from .table import Area, Function, Parameter

_NO_OWNER = {"handled": "NULL", "file": "OWNER_FILE_NULL", "returned": "OWNER_CALLER"}
_USER_BUFFER = re.compile(r"(buffer_of_user\((\w+), \w+, \w+\))")


def _owner_parameter(function: Function) -> Parameter | None:
    """The handle whose error handler applies."""
    inputs = [p for p in function.parameters if p.kind.form is Form.HANDLE
              and p.direction != "out" and not p.length and not p.condition]
    scopes = {"file"} if function.errors == "file" else {"comm", "window", "file", "session"}
    for parameter in inputs:
        if parameter.kind.conversion in scopes:
            return parameter
    # MPI_Session_init and its kin are given a handler because they have no object yet.
    return next((p for p in inputs if p.kind.name == "errhandler" and p.direction == "in"
                 or p.kind.name == "request" and not p.nullable), None)


def _owner(function: Function, parameter: Parameter | None) -> str:
    if not parameter:
        return _NO_OWNER[function.errors]
    name = parameter.name + ("_value" if parameter.direction == "inout" else "")
    if parameter.kind.name == "request":
        return f"request_owner({name})"
    return f"file_owner({name})" if parameter.kind.name == "file" else name


def _enter(signature: Signature) -> str:
    """Takes the locks, before any argument has been checked."""
    function, name = signature.function, signature.name
    if function.holds != "channel":
        return f'ENTER("{name}");' if function.holds == "process" else f'ENTER_LOCKLESS("{name}");'
    handle = next(p for p in function.parameters if p.direction != "out"
                  and p.kind.conversion in ("comm", "window", "request", "message"))
    kind, user = handle.kind.conversion, f"user_{handle.name}"
    if handle.length:
        scope = f"requests_scope({user}, user_{handle.length})"
    elif handle.direction == "in":
        scope = f"{'request' if kind == 'request' else 'object'}_scope({kind}_in({user}))"
    else:
        scope = f"{kind}s_scope({user}, 1)"
    return f'ENTER_ON("{name}", {scope});'


def _needs_world(function: Function) -> bool:
    """Whether only an explicit test can tell that MPI is not initialised."""
    if function.flags & {"anytime", "unlocked", "starts"} or function.errors == "returned":
        return False
    return not any(p.kind.conversion in ("comm", "window", "file", "session", "request", "message")
                   and p.direction != "out" for p in function.parameters)


def _outlasts_call(function: Function) -> bool:
    """Whether it starts an operation that may still be under way when it returns."""
    gives_request = any(p.kind.conversion == "request" and p.direction == "out"
                        for p in function.parameters)
    return "goes_on" in function.flags or (gives_request and not function.name.endswith("_init"))


def _in_binding(call: str, signature: Signature) -> str:
    call = re.sub(r"\bFORM\b", signature.attribute_form, call)
    return re.sub(r"\bLARGE\b", "true" if signature.large else "false", call)


class Body:
    """The statements of one binding."""

    def __init__(self, signature: Signature, area: Area):
        self.signature, self.function, self.area = signature, signature.function, area
        self.first = _owner_parameter(self.function)
        self.owner = _owner(self.function, self.first)
        self.always: list[str] = []
        self.on_success: list[str] = []

    def _argument(self, parameter: Parameter) -> Argument:
        owner = self.owner
        if parameter is self.first:
            owner = _NO_OWNER["file" if parameter.kind.name == "file" else self.function.errors]
        return Argument(self.signature, parameter, owner)

    def _convert(self, parameter: Parameter) -> list[str]:
        crossing = self._argument(parameter).crossing()
        self.always += crossing.always
        self.on_success += crossing.on_success
        variable = parameter.name
        if not parameter.condition or parameter.kind.form is Form.BUFFER:
            variable = declare(crossing.c_type, variable)
        return [*crossing.before, f"{variable} = {crossing.value};", *crossing.checks]

    def _convert_all(self, parameters: list[Parameter]) -> list[str]:
        """Scalars come first, because the lengths of arrays and the rules of buffers use them."""
        buffers = [p for p in parameters if p.kind.form is Form.BUFFER]
        others = sorted((p for p in parameters if p not in buffers),
                        key=lambda p: (p is not self.first, bool(p.length)))
        return [*(line for p in others for line in self._convert(p)),
                *filter(None, (self._argument(p).buffer_check() for p in buffers))]

    def _arguments(self) -> list[str]:
        parameters = self.function.core_parameters
        lines = [line for p in parameters if p.kind.form is Form.BUFFER
                 for line in self._convert(p)]
        lines += self._convert_all([p for p in parameters if not p.condition])
        for condition in dict.fromkeys(p.condition for p in parameters if p.condition):
            group = [p for p in parameters if p.condition == condition]
            for parameter in group:
                if parameter.kind.form is not Form.BUFFER:
                    crossing = self._argument(parameter).crossing()
                    lines.append(f"{declare(crossing.c_type, parameter.name)} = "
                                 f"{crossing.insignificant};")
            lines += [f"if ({condition}) {{", *indent(self._convert_all(group)), "}"]
        return ["SCRATCH(scratch);", *lines] if "&scratch" in "".join(lines) else lines

    def _locate_buffers(self) -> list[str]:
        """Finds each buffer's kind of memory once, and refuses an address that is in none."""
        names = [p.name for p in self.function.parameters]
        lines = []
        for call, name in dict(_USER_BUFFER.findall(self.function.core_call)).items():
            wrong = f"buffer_is_unusable(&{name}_data)"
            peers = [peer for peer in names[names.index(name):] if peer in PEERS]
            if peers and self.function.parameters[names.index(name)].direction != "inout":
                wrong += f" && {peers[0]} != MPI_PROC_NULL"
            lines += [f"struct buffer {name}_data = {call};",
                      f"if (unlikely({wrong})) return fail({self.owner}, MPI_ERR_BUFFER);"]
        return lines

    def _call(self) -> str:
        function, call = self.function, _USER_BUFFER.sub(r"\2_data", self.function.core_call)
        if is_observed(function, self.area):
            twin = twin_call(function)
            call = (f"job_is_observed() ? {twin} : {call}" if function.can_fail
                    else f"if (job_is_observed()) {twin}; else {call}")
        return _in_binding(call, self.signature)

    def lines(self) -> list[str]:
        function, enter = self.function, _enter(self.signature)
        if function.returns:
            return [f"return {self._call() or 0};"]
        if not function.call:
            owner = self._convert(self.first) if self.first else []
            return [enter, *owner, f"return bad_function({self.owner});"]
        locked = "unlocked" not in function.flags
        lines = [enter] if locked else []
        if _needs_world(function):
            lines.append(f"if (unlikely(!world_is_active())) "
                         f"return fail({_NO_OWNER[function.errors]}, world_require());")
        if "shortcut" in function.flags:
            given = ", ".join(f"user_{p.name}" for p in function.parameters)
            lines += [f"if (!job_is_observed() && shortcut_{function.name.lower()}({given})) {{",
                      *indent(["call_leave();", "return MPI_SUCCESS;"]), "}"]
        lines += self._arguments() + self._locate_buffers()
        if "starts" in function.flags:
            lines.append(f"if (!is_only_library()) return fail({self.owner}, MPI_ERR_ABI);")
        if function.can_fail:
            failure = f"fail({function.owner or self.owner}, code)"
            lines += [f"int code = {self._call()};", *self.always,
                      f"if (unlikely(code)) return {'' if locked else enter[:-1] + ', '}{failure};"]
        else:
            lines += [f"{self._call()};", *self.always]
        if _outlasts_call(function):
            lines.append("progress_expect();")
        leave = "call_leave_lockless();" if function.holds == "nothing" else "call_leave();"
        return [*lines, *self.on_success, *([leave] if locked else []), "return MPI_SUCCESS;"]


def _define(signature: Signature, area: Area, name: str) -> list[str]:
    prefix = "" if signature.function.returns else "user_"
    prototype = signature.prototype(name, prefix)
    return ["", wrap(f"EXPORT {prototype} {{"), *indent(Body(signature, area).lines()), "}"]


def _definitions(signature: Signature, area: Area, abi: str) -> list[str]:
    name = signature.name
    lines = [*_define(signature, area, f"P{name}"), f"ALIAS({name}, P{name});"]
    if is_openmpi_extension(signature.function, area, abi) and not signature.large:
        lines += [f"ALIAS({prefix}{name[3:]}, P{name});" for prefix in ("MPIX", "PMPIX")]
    if signature.function.records_language:
        lines += _define(replace(signature, for_fortran=True), area, signature.fortran_entry)
    return lines


def c_binding(area: Area, abi: str) -> str:
    shortcuts = ["binding/shortcuts.h"] * any("shortcut" in f.flags for f in area.functions)
    return join_lines([
        f"/* The {abi} ABI's binding of api/functions/{area.name}.api. {NOTICE} */",
        '#include "binding/binding.h"', "",
        *(f'#include "{header}"' for header in shortcuts + area.includes), "",
        "/* A core call need not use every argument. */",
        *(f'#pragma GCC diagnostic ignored "-Wunused-{what}"'
          for what in ("parameter", "variable", "but-set-variable")),
        "", *twin_prototypes(area),
        *(line for s in signatures(area.functions) for line in _definitions(s, area, abi))])
