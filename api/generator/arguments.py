"""How one argument crosses from a program to the core and back."""

from __future__ import annotations

from dataclasses import dataclass, field

from .c_text import Signature
from .kinds import Form
from .table import Parameter

PEERS = ("dest", "source", "target_rank")


@dataclass
class Crossing:
    """The core's view of an argument is a local variable with the parameter's name."""

    c_type: str
    value: str
    before: list[str] = field(default_factory=list)  # statements ahead of the variable's
    checks: list[str] = field(default_factory=list)  # statements after it
    always: list[str] = field(default_factory=list)  # after the core's call
    on_success: list[str] = field(default_factory=list)
    insignificant: str = "0"  # its value when its condition is false


class Argument:
    def __init__(self, signature: Signature, parameter: Parameter, owner: str):
        self.signature, self.parameter, self.owner = signature, parameter, owner
        self.kind, self.name, self.user = parameter.kind, parameter.name, f"user_{parameter.name}"
        self.user_type = signature.element_type(parameter)
        self.length = parameter.length

    def crossing(self) -> Crossing:
        form = self.kind.form
        if not self.user_type:
            is_pointer = self.parameter.is_output
            return Crossing("int64_t *" if is_pointer else "int64_t", "0")
        if form is Form.STATUS:
            return self._statuses() if self.length else self._status()
        if form is Form.STRING:
            return self._string()
        if form is Form.CALLBACK:
            return self._callback()
        if form is Form.BUFFER:
            return Crossing(self.signature.c_type(self.parameter), f"buffer_in({self.user})")
        if form is Form.OTHER:
            return self._other()
        if self.length:
            return self._array()
        return self._input() if self.parameter.direction == "in" else self._by_address()

    def refuse(self, condition: str, function: str, *arguments: str) -> str:
        call = f"{function}({', '.join((self.owner, *arguments))})"
        if "unlocked" in self.signature.function.flags:
            call = f'ENTER("{self.signature.name}"), {call}'
        return f"if (unlikely({condition})) return {call};"

    def buffer_check(self) -> str:
        """A buffer is described by the first count and the first datatype that follow it."""
        later = self.signature.parameters[self.signature.parameters.index(self.parameter):]
        count, datatype = (next(p for p in later if p.kind.name == kind)
                           for kind in ("count", "datatype"))
        if count.length:
            return ""
        wrong = f"!is_buffer({self.name}, {count.name}, {datatype.name})"
        peer = next((p for p in later if p.name in PEERS), None)
        if peer and self.parameter.direction != "inout":
            wrong += f" && !is_unused_buffer({self.name}, {peer.name})"
        return self.refuse(wrong, "bad_buffer", f'"{self.name}"', self.name)

    # One value, whether it is a scalar or an element of an array.

    def _core_type(self) -> str:
        form = self.kind.form
        if form is Form.HANDLE:
            return f"struct {self.kind.conversion} *"
        if form is Form.TOOL_HANDLE:
            return "void *"
        if form is Form.FLAG and self.parameter.is_output and not self.length:
            return "bool"
        return "int64_t" if form is Form.NUMBER or self.user_type == "MPI_Offset" else "int"

    def _inward(self, user: str) -> str:
        if self.kind.name == "t_pvar_handle":
            return f"pvar_handle_in({user})"
        return f"{self.kind.conversion}_in({user})" if self.kind.conversion else user

    def _outward(self, core: str) -> str:
        if self.kind.name == "count" and not self.signature.large:
            return f"count_out({core})"
        return f"{self.kind.conversion}_out({core})" if self.kind.conversion else core

    def _stand_in(self, user: str, core: str) -> list[str]:
        """Programs written for MPICH give MPI_DATATYPE_NULL where the count before it is 0."""
        earlier = self.signature.parameters[:self.signature.parameters.index(self.parameter)]
        counts = [p for p in earlier if p.kind.name == "count"]
        if self.kind.name != "datatype" or not counts or counts[-1].length != self.length:
            return []
        count = counts[-1].name + ("[i]" if self.length else "")
        return [f"if (unlikely(!{core}) && {count} == 0 && {user} == datatype_out(NULL)) "
                f"{core} = datatype_byte;"]

    def _checks(self, user: str, core: str, label: str) -> list[str]:
        kind, checks = self.kind, self._stand_in(user, core)
        if kind.form is Form.HANDLE:
            invalid = f"!{core}"
            if self.parameter.nullable:
                invalid += f" && {user} != {kind.conversion}_out(NULL)"
            checks.append(self.refuse(invalid, "bad_handle", label,
                                      f"OBJECT_{kind.conversion.upper()}", f"(intptr_t){user}"))
        if kind.negative:
            checks.append(self.refuse(f"{core} < 0", "bad_negative", label, kind.negative, user))
        if kind.conversion == "rank" and kind.check:
            checks.append(self.refuse(f"!is_{kind.check}(comm, {core})", "bad_rank", label,
                                      "MPI_ERR_ROOT" if kind.name == "root" else "MPI_ERR_RANK",
                                      user))
        elif kind.name == "any_tag":
            checks.append(self.refuse(f"!is_any_tag({core})", "bad_negative", label, "MPI_ERR_TAG",
                                      user))
        elif kind.check:
            checks.append(self.refuse(f"!is_{kind.check}({core})", f"bad_{kind.check}", label))
        if kind.note:
            checks.append(f"note_if_{kind.note}({core});")
        return checks

    def _present(self, when: str = "") -> list[str]:
        if self.parameter.nullable and (self.kind.form is not Form.HANDLE
                                        or self.parameter.direction == "out"):
            return []
        return [self.refuse(f"!{self.user}{when}", "bad_present", f'"{self.name}"')]

    def _input(self) -> Crossing:
        return Crossing(self._core_type(), self._inward(self.user),
                        checks=self._checks(self.user, self.name, f'"{self.name}"'),
                        insignificant="datatype_byte" if self.kind.name == "datatype" else "0")

    def _by_address(self) -> Crossing:
        core_type, direction = self._core_type(), self.parameter.direction
        user, core, label = f"*{self.user}", f"{self.name}_value", f'"{self.name}"'
        pointer = core_type + ("*" if core_type.endswith("*") else " *")
        if direction == "ref":
            return Crossing(core_type, self._inward(user), self._present(),
                            self._checks(user, self.name, label))
        if self.kind.form is Form.INT:
            return Crossing(pointer, self.user, self._present())
        crossing = Crossing("void *" if self.kind.form is Form.TOOL_HANDLE else pointer,
                            f"&{core}", self._present())
        initial = self._inward(user) if direction == "inout" else "0"
        crossing.before.append(f"{core_type} {core} = {initial};".replace("* ", "*", 1))
        store = f"{user} = {self._outward(core)};"
        if direction == "inout" and self.kind.form is Form.HANDLE:
            crossing.checks = self._checks(user, core, label)
            crossing.always.append(f"if (!{core}) {user} = {self._outward('NULL')};")
            return crossing
        if self.kind.form is Form.FLAG and any(p.kind.name == "request"
                                               for p in self.signature.parameters):
            crossing.always.append(store)  # a request that has failed is complete
            return crossing
        if (self.kind.form is Form.HANDLE and self.kind.name != "request"
                and self.signature.function.can_fail and not self.parameter.nullable):
            crossing.always.append(f"if (unlikely(code)) {user} = {self._outward('NULL')};")
        if self.kind.form is Form.NUMBER and self.user_type == "int" and self.kind.name != "count":
            crossing.on_success.append(
                self.refuse(f"{core} != (int){core}", "bad_narrowing", label, core))
        crossing.on_success.append(f"if ({self.user}) {store}"
                                   if self.parameter.nullable else store)
        return crossing

    # Arrays.

    def _each(self, statements: list[str]) -> list[str]:
        if not statements:
            return []
        return [f"for (int64_t i = 0; i < {self.name}_length; i++) {{",
                *(f"    {statement}" for statement in statements), "}"]

    def _scratch(self, c_type: str) -> Crossing:
        return Crossing(c_type, f"scratch_take(&scratch, {self.name}_length, sizeof *{self.name})",
                        checks=[self.refuse(f"!{self.name}", "bad_memory", f'"{self.name}"')])

    def _array(self) -> Crossing:
        core_type, direction = self._core_type(), self.parameter.direction
        pointer = core_type + ("*" if core_type.endswith("*") else " *")
        user, core = f"{self.user}[i]", f"{self.name}[i]"
        as_it_is = Crossing(f"const {pointer}" if direction == "in" else pointer, self.user)
        if self.length == "*":
            return as_it_is
        checks = self._checks(user, core, f'element("{self.name}", i)')
        widens = self.kind.form is Form.NUMBER and self.user_type == "int"
        if direction == "out" and self.kind.form is not Form.HANDLE:
            crossing = as_it_is
            if self.kind.name == "contents":
                crossing.on_success = [f"contents_out(datatype, {self.name});"]
            elif self.kind.conversion:
                crossing.on_success = self._each([f"{user} = {self._outward(core)};"])
        elif direction == "out":
            crossing = self._scratch(pointer)
            crossing.checks += self._each([f"{core} = NULL;"])
            crossing.on_success = self._each([f"if ({core}) {user} = {self._outward(core)};"])
        elif widens or self.kind.conversion:
            crossing = self._scratch(pointer)
            crossing.checks += self._each([f"{core} = {self._inward(user)};", *checks])
            if direction == "inout":
                crossing.always = self._each([f"if (!{core}) {user} = {self._outward('NULL')};"])
                if any(p.kind.name == "flag" for p in self.signature.parameters):
                    # A test that fails has freed nothing, and programs repeat it often.
                    crossing.always = ["if (*flag) {", *(f"    {line}" for line in crossing.always),
                                       "}"]
        else:
            crossing = as_it_is
            crossing.checks = self._each(checks)
        crossing.before = [f"int64_t {self.name}_length = {self.length};",
                           *self._present(f" && {self.name}_length > 0")]
        return crossing

    # The kinds with rules of their own.

    def _status(self) -> Crossing:
        core = f"{self.name}_value"
        if self.parameter.direction == "out":
            return Crossing("struct status *",
                            f"is_real_status({self.user}) ? status_blank(&{core}) : NULL",
                            before=[f"struct status {core};"],
                            always=[f"if ({self.name}) status_out({self.user}, {self.name});"])
        before = [self.refuse(f"!is_real_status({self.user})", "bad_real_status", f'"{self.name}"'),
                  f"struct status {core} = status_amount_in({self.user});"]
        if self.parameter.direction == "in":
            return Crossing("const struct status *", f"&{core}", before)
        return Crossing("struct status *", f"&{core}", before,
                        on_success=[f"status_amount_out({self.user}, {self.name});"])

    def _statuses(self) -> Crossing:
        crossing = self._scratch("struct status *")
        length = f"{self.name}_length"
        crossing.before = [f"int64_t {length} = is_real_status({self.user}) ? {self.length} : 0;"]
        crossing.checks += [*self._each([f"status_blank(&{self.name}[i]);"]),
                            f"if (!{length}) {self.name} = NULL;"]
        crossing.always = [f"if ({length}) statuses_out({self.user}, {self.name}, {length}, code);"]
        return crossing

    def _string(self) -> Crossing:
        if not self.parameter.is_output:
            return Crossing("const char *", self.user, self._present())
        copy = f"string_out({self.user}, {self.name}, ABI_{self.length[4:]});"
        if any(p.kind.name == "resultlen" for p in self.signature.parameters):
            copy = f"*user_resultlen = {copy}"
        return Crossing("char *", f"{self.name}_value",
                        [*self._present(), f'char {self.name}_value[{self.length} + 1] = "";'],
                        on_success=[copy])

    def _callback(self) -> Crossing:
        state = next((f"(intptr_t)user_{p.name}" for p in self.signature.parameters
                      if p.kind.name == "extra_state"), "0")
        large = "true" if self.signature.large and self.kind.large_type else "false"
        fields = f"(void (*)(void)){self.user}, {state}, &{self.signature.language}, {large}"
        return Crossing("struct callback", f"{{{fields}}}", self._present())

    def _other(self) -> Crossing:
        kind = self.kind
        if kind.name == "attribute":
            if self.parameter.is_output:
                keyval = self.signature.parameters[1].name
                return Crossing("intptr_t *", self.user, self._present(), on_success=[
                    f"if (*flag) attribute_out({keyval}, {self.name}, "
                    f"{self.signature.attribute_form});"])
            return Crossing("intptr_t", f"(intptr_t){self.user}")
        c_type = kind.core_type or self.signature.c_type(self.parameter)
        c_type = "rank_range *" if kind.name == "ranges" else c_type.replace("[]", "*")
        crossing = Crossing(c_type, self._inward(self.user))
        if kind.name == "ranges":
            crossing.before = self._present(" && user_n > 0")
        elif not self.parameter.nullable:
            crossing.checks = self._checks(self.user, self.name, f'"{self.name}"')
        if kind.name == "detached":
            crossing.on_success = [f"*{self.name} = send_buffer_out(*{self.name});"]
        return crossing
