"""Fortran's entry points: C functions that convert the arguments and call the C binding."""

from .c_text import NOTICE, declare, indent, is_openmpi_extension, join_lines, wrap
from .fortran_forms import Procedure, f08_procedures, is_choice, is_text, old_procedures
from .fortran_sections import count_check, section_of, sections_declaration
from .kinds import Form
from .table import Area, Parameter

# Calls in which blanks at the start of a string count.
_KEEP_LEADING = ("_set_name", "Add_error_string")
_POINTED_TO = {"weights": "int", "errcodes": "int", "old_aint": "int", "any_comm": "int"}


class Entry:
    """The body that a procedure's mpi_ and pmpi_ entry points share."""

    def __init__(self, procedure: Procedure, area: str):
        self.procedure, self.area = procedure, area
        self.signature, self.function = procedure.signature, procedure.function
        self.before: list[str] = []
        self.late: list[str] = []  # before the call too, but after every scalar is known
        self.checks: list[str] = []  # after those
        self.after: list[str] = []
        self.names = [p.name for p in procedure.parameters]
        self.arguments = [self._argument(p) if p in procedure.parameters else "0"
                          for p in self.signature.parameters if p.kind.name != "varargs"]

    def _fortran_type(self, parameter: Parameter) -> str:
        kind = parameter.kind
        if self.procedure.descriptors and is_choice(parameter):
            return "struct array"
        if kind.name in ("attribute", "extra_state"):
            return "MPI_Aint" if self.procedure.is_address_sized(parameter) else "int"
        if kind.form is Form.HANDLE or kind.name in _POINTED_TO:
            return "int"
        if kind.form in (Form.NUMBER, Form.INT, Form.ENUM, Form.FLAG):
            return self.signature.element_type(parameter)
        return "char" if is_text(parameter) else "void"

    def formals(self) -> list[tuple[str, str]]:
        parameters = self.procedure.parameters
        return [*((f"{self._fortran_type(p)} *", f"f_{p.name}") for p in parameters),
                *([("int *", "ierror")] if self.procedure.has_ierror else []),
                *(("size_t", f"{p.name}_length") for p in parameters if is_text(p))]

    def _local(self, c_type: str, parameter: Parameter, value: str) -> str:
        self.before.append(f"{declare(c_type, parameter.name)} = {value};")
        return parameter.name

    def _argument(self, parameter: Parameter) -> str:
        kind, given = parameter.kind, f"f_{parameter.name}"
        if is_choice(parameter):
            return self._buffer(parameter)
        if is_text(parameter):
            return self._text_out(parameter) if parameter.is_output else self._text_in(parameter)
        if kind.form is Form.HANDLE or kind.name == "any_comm":
            return self._handles(parameter) if parameter.length else self._handle(parameter)
        if kind.form is Form.STATUS or kind.name == "user_status":
            return f"status_from_fortran({given})"
        if kind.name in ("weights", "errcodes"):
            return f"{kind.name}_from_fortran({given})"
        if kind.name == "Datarep_conversion_function":
            return f"conversion_from_fortran({given})"
        if kind.name == "detached" and not self.procedure.f08:
            self.before.append(f"(void){given};")  # old programs pass the buffer itself here
            return "&(void *){NULL}"
        if kind.name == "extra_state" and self.function.name == "Grequest_start":
            return given
        if kind.name in ("attribute", "extra_state", "old_aint"):
            return self._resized(parameter)
        if kind.form in (Form.OTHER, Form.CALLBACK):
            return given
        return self._integer(parameter)

    def _integer(self, parameter: Parameter) -> str:
        given = f"f_{parameter.name}"
        if parameter.kind.name == "index":
            count = "*f_outcount" if parameter.length else f"!code && *{given} != MPI_UNDEFINED"
            self.after.append(f"indices_to_fortran({given}, {count}, code);")
        if parameter.length or parameter.is_output:
            return given
        if parameter.kind.name == "keyval":
            return f"FORTRAN_KEYVAL(*{given})"
        if parameter.kind.name == "count" and self.procedure.descriptors:
            return self._local("MPI_Count", parameter, f"*{given}")
        return self._local(self.signature.element_type(parameter), parameter, f"*{given}")

    def _resized(self, parameter: Parameter) -> str:
        """An integer that is an address or an MPI_Aint in C."""
        name, given = parameter.name, f"f_{parameter.name}"
        if parameter.length:
            self.late += [f"MPI_Aint *{name} = take(&scratch, {parameter.length}, sizeof *{name});",
                          f"for (int i = 0; i < {parameter.length}; i++) {name}[i] = {given}[i];"]
            return name
        if parameter.is_output:
            self.after.append(f"*{given} = {name};")
            return "&" + self._local("MPI_Aint", parameter, "0")
        return f"*{given}" if parameter.kind.name == "old_aint" else f"(void *)(intptr_t)*{given}"

    def _handle(self, parameter: Parameter) -> str:
        kind, given = parameter.kind.conversion or "comm", f"*f_{parameter.name}"
        name = self._local(parameter.kind.c_type, parameter,
                           "0" if parameter.direction == "out" else f"{kind}_from_int({given})")
        if parameter.is_output:
            when = "if (!code) " if parameter.direction == "out" else ""
            self.after.append(f"{when}{given} = {kind}_to_int({name});")
        return name if parameter.direction == "in" else f"&{name}"

    def _handles(self, parameter: Parameter) -> str:
        name, kind, given = parameter.name, parameter.kind.conversion, f"f_{parameter.name}[i]"
        length = parameter.length
        if parameter.condition:
            length = f"{parameter.condition} ? {length} : 0"
        each = f"for (int64_t i = 0; i < {name}_count; i++)"
        value = "0" if parameter.direction == "out" else f"{kind}_from_int({given})"
        self.late += [
            f"int64_t {name}_count = {length};",
            f"{parameter.kind.c_type} *{name} = take(&scratch, {name}_count, sizeof *{name});",
            f"{each} {name}[i] = {value};"]
        if parameter.is_output:
            self.after.append(f"{each} if ({name}[i]) {given} = {kind}_to_int({name}[i]);")
        return name

    def _text_in(self, parameter: Parameter) -> str:
        kind, name = parameter.kind.name, parameter.name
        keep = "true" if self.function.name.endswith(_KEEP_LEADING) else "false"
        last = {"string": f", {keep}", "argv": ""}.get(kind, ", count")
        value = f"{kind}_from_fortran(&scratch, f_{name}, {name}_length{last})"
        if parameter.condition and kind != "string":
            return f"{parameter.condition} ? {value} : NULL"
        return value

    def _text_out(self, parameter: Parameter) -> str:
        name = parameter.name
        written, room = "!code" + (" && *f_flag" if "flag" in self.names else ""), f"{name}_length"
        if parameter.length:
            self.before.append(f"char {name}[{parameter.length} + 1];")
        else:
            limit = self.procedure.parameters[self.names.index(name) - 1]
            self.before.append(f"int {name}_limit = *f_{limit.name};")
            self.before.append(f"char *{name} = take(&scratch, max64({name}_limit, 0) + 1, 1);")
            if limit.is_output:
                # In C this length counts the terminator, and in Fortran there is none.
                self.before.append(f"*f_{limit.name} += {name}_limit > 0;")
                self.after.append(
                    f"*f_{limit.name} = {written} ? *f_{limit.name} - 1 : {name}_limit;")
                written += f" && {name}_limit > 0"
        self.after.append(f"if ({written}) string_to_fortran(f_{name}, {room}, {name});")
        return name

    def _buffer(self, parameter: Parameter) -> str:
        given = f"f_{parameter.name}"
        if self.procedure.descriptors:
            section = section_of(self.procedure, self.area, parameter)
            self.late.append(f"void *{parameter.name} = {section};")
            if section.startswith("section_staged"):
                self.checks += count_check(self.procedure, parameter)
        else:
            self._local("void *", parameter, f"address_from_fortran({given})")
        if parameter.kind.name == "send_buffer":
            return f"send_buffer_from_fortran({parameter.name})"
        return parameter.name

    def body(self, callee: str) -> list[str]:
        call = f"{callee}({', '.join(self.arguments)})"
        lines = [*self.before, *self.late, *self.checks]
        if "&scratch" in "".join([*lines, call]):
            lines.insert(0, "SCRATCH(scratch);")
        if not self.procedure.has_ierror:
            return [*lines, f"{'return ' if self.function.returns else ''}{call};"]
        if "&sections" in "".join(lines):
            request = "&request" if "request" in self.names else "NULL"
            lines = [sections_declaration(self.procedure, self.area), *lines,
                     f"int code = sections.error ? sections.error : {call};",
                     f"code = sections_close(&sections, code, {request});"]
        else:
            lines.append(f"int code = {call};")
        return [*lines, *self.after, "give_result(ierror, code);"]


def _define(procedure: Procedure, area: str) -> list[str]:
    entry, signature = Entry(procedure, area), procedure.signature
    name, returns = procedure.name.lower(), procedure.function.returns
    result = returns.c_type if returns else "void"
    formals = [declare(c_type, formal) for c_type, formal in entry.formals()]
    actuals = [formal for _, formal in entry.formals()]
    shared = f"call_{name[4:]}"
    first = f"__typeof__({signature.name}) *function"
    lines = ["", wrap(f"static {result} {shared}({', '.join([first, *formals])}) {{"),
             *indent(entry.body("function")), "}"]
    for prefix in ("", "P"):
        callee = prefix + signature.name
        if procedure.function.records_language:
            callee = signature.fortran_entry
        lines += [
            wrap(f"EXPORT {result} {prefix.lower()}{name}_({', '.join(formals) or 'void'}) {{"),
            "    sluice_fortran_enter(__builtin_return_address(0));",
            f"    {'return ' if returns else ''}{shared}({', '.join([callee, *actuals])});", "}"]
    return lines


def _spellings(name: str) -> list[str]:
    return [f"SPELLINGS({prefix}{name.lower()});" for prefix in ("", "p")]


def _aliases(alias: str, name: str) -> list[str]:
    return [f"ALIAS({prefix}{alias.lower()}, {prefix}{name.lower()}_);" for prefix in ("", "p")]


def fortran_entries(area: Area, abi: str) -> str:
    header = "section" if abi == "standard" else "fortran"
    lines = [f"/* Fortran's entry points for api/functions/{area.name}.api. {NOTICE} */",
             f'#include "binding/fortran/{header}.h"']
    for procedure in old_procedures(area.functions):
        name = procedure.name.lower()
        lines += [*_define(procedure, area.name), *_spellings(name)]
        if any(p.kind.name == "address" for p in procedure.parameters):
            lines += [*_aliases(f"{name}_cptr_", name), *_spellings(f"{name}_cptr")]
        if is_openmpi_extension(procedure.function, area, abi):
            lines += _aliases(f"mpix{name[3:]}_", name)
    for procedure in f08_procedures(area.functions, abi):
        detaches = any(p.kind.name == "detached" for p in procedure.parameters)
        if procedure.descriptors or procedure.signature.large or detaches:
            lines += _define(procedure, area.name)
        else:
            lines += _aliases(f"{procedure.name}_", procedure.signature.name)
        lines += _spellings(procedure.name)
        if is_openmpi_extension(procedure.function, area, abi):
            lines += _aliases(f"mpix{procedure.name[3:]}_", procedure.signature.name)
        if abi == "openmpi" and procedure.function.name == "Buffer_detach":
            lines += _aliases("ompi_buffer_detach_f08", procedure.name)
    return join_lines(lines)
