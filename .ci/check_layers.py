"""Check the rules that keep the layers of src/ apart.

docs/architecture.md lists the five rules, with their reasons.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
SOURCES = HERE.parent / "src"

# From the bottom up. Folders on one level may not include each other.
LEVELS = [["base"], ["os"], ["config"], ["progress"], ["observe"], ["boot"], ["memory"],
          ["transport"], ["object"], ["datatype"], ["op"], ["request"], ["p2p"], ["stall"],
          ["coll"], ["comm"], ["rma", "io"], ["mpit"], ["check"], ["world"], ["binding"],
          ["mpirun", "tools"]]
LEVEL_OF = {folder: level for level, folders in enumerate(LEVELS) for folder in folders}
LAUNCHER_MAY_INCLUDE = ("base/", "os/", "config/", "progress/", "observe/", "boot/protocol.h")

MESSAGING = {"progress", "memory", "transport", "request", "p2p", "stall", "op", "coll", "rma"}
PROCESS_STATE = {words[0]: words[1:] for line in (HERE / "process_state.txt").open()
                 if (words := line.partition("#")[0].split())}

DIRECTIVE = re.compile(r"^#(?:.*\\\n)*.*", re.MULTILINE)
LOCAL_STATIC = re.compile(r"\bstatic\b[^;={]*")
ATTRIBUTE = re.compile(r"\b(?:__attribute__|_Atomic|_Alignas|PRINTF_LIKE)\((?:[^()]|\(.*?\))*\)"
                       r"|\[[^]]*\]")
NO_VARIABLE = re.compile(r"\b(?:typedef|extern|_Static_assert)\b"
                         r"|}\s*$|^\s*(?:struct|union) \w+\s*$")
IS_CONSTANT = re.compile(r"\bconst\b[^*(]*$|\(\*const\b")
TYPE_DEFINITION = re.compile(r"\b(?:struct|union|enum) (\w+) {")
ABI_FOLDERS = [("binding", abi) for abi in ("standard", "openmpi", "mpich")]
DECLARED_NAME = re.compile(r"(\w+)\s*(?:,|$)")
INCLUDE = re.compile(r'\s*#\s*include\s+["<]([^">]+)')
COMMENT_OR_STRING = re.compile(r'/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"', re.DOTALL)
RAW_ACCESS = re.compile(r"\b(?:raw_address|buffer_start|buffer_byte)\b|(?:\.|->)dense\b")
MPI_CALL = re.compile(r"\bP?MPI_(?:T_[a-z]|[A-Z][a-z])\w*(?=\()")


def may_include(folder: str, header: str) -> bool:
    other = header.partition("/")[0]
    if other == folder or other not in LEVEL_OF:
        return other != ".."
    if folder == "mpirun":
        return header.startswith(LAUNCHER_MAY_INCLUDE)
    return LEVEL_OF[other] < LEVEL_OF[folder]


def declarations(code: str) -> Iterator[tuple[int, str]]:
    """Each declaration outside a function, and each static one inside, without its braces."""
    depth, start, text, in_function = 0, 0, "", False
    for at, character in enumerate(code):
        if character == "{" and depth == 0:
            in_function = text.rstrip().endswith(")")
        depth += (character == "{") - (character == "}")
        if in_function:
            if character == "s" and (static := LOCAL_STATIC.match(code, at)):
                yield at, static[0]
            in_function, text = depth > 0, ""
        elif depth == 0 and character == ";":
            yield start, text
            text = ""
        elif depth == 0:
            start = start if text.strip() else at
            text += character


def mutable_variables(code: str) -> Iterator[tuple[int, str]]:
    for at, text in declarations(DIRECTIVE.sub(lambda match: " " * len(match[0]), code)):
        head = ATTRIBUTE.sub("", text.partition("=")[0])
        if NO_VARIABLE.search(head) or IS_CONSTANT.search(head):
            continue
        pointer = re.search(r"\(\*(\w+)\)", head)
        if pointer and "(" not in head[:pointer.start()]:
            yield at, pointer[1]
        elif "(" not in head:
            yield from ((at, name) for name in DECLARED_NAME.findall(head))


def static_faults(path: str, text: str) -> Iterator[tuple[int, str]]:
    """Messaging keeps what changes in a channel, or in a named struct of the process's."""
    if path.partition("/")[0] not in MESSAGING:
        return
    code = COMMENT_OR_STRING.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), text)
    for at, name in mutable_variables(code):
        if name not in PROCESS_STATE.get(path, []):
            yield code.count("\n", 0, at) + 1, (
                f"{name} is a mutable static; put it in a channel or an endpoint, or list it in "
                f".ci/process_state.txt with what guards it")


def raw_access_faults(folder: str, text: str) -> Iterator[tuple[int, str]]:
    """Only datatype/ may reach a user's bytes without asking whether the CPU can use them."""
    if folder == "datatype":
        return
    code = COMMENT_OR_STRING.sub(lambda match: "\n" * match[0].count("\n"), text)
    for access in RAW_ACCESS.finditer(code):
        yield code.count("\n", 0, access.start()) + 1, (
            f"{access[0]} is private to datatype/; ask buffer_cpu_address(), and copy with "
            f"buffer_pack() or buffer_unpack() if it refuses")


def faults(folder: str, text: str) -> Iterator[tuple[int, str]]:
    if folder not in LEVEL_OF:
        yield 1, f"{folder}/ has no place among the layers"
        return
    for number, line in enumerate(text.splitlines(), 1):
        if (include := INCLUDE.match(line)) and not may_include(folder, include[1]):
            yield number, f"{folder}/ may not include {include[1]}"
    if LEVEL_OF[folder] < LEVEL_OF["binding"]:
        code = COMMENT_OR_STRING.sub(lambda match: "\n" * match[0].count("\n"), text)
        for call in MPI_CALL.finditer(code):
            yield code.count("\n", 0, call.start()) + 1, f"the core may not call {call[0]}"


def type_name_faults(files: list[Path]) -> Iterator[str]:
    """The bindings' folders are left out, since each ABI defines the same types in its own way."""
    homes: dict[str, Path] = {}
    for path in files:
        if path.relative_to(SOURCES).parts[:2] in ABI_FOLDERS:
            continue
        for name in TYPE_DEFINITION.findall(COMMENT_OR_STRING.sub("", path.read_text())):
            if homes.setdefault(name, path) != path:
                yield (f"{path.relative_to(SOURCES.parent)}: {name} is also a type in "
                       f"{homes[name].relative_to(SOURCES.parent)}; give one another name")


def file_faults(path: Path) -> Iterator[tuple[int, str]]:
    name, text = path.relative_to(SOURCES), path.read_text()
    yield from faults(name.parts[0], text)
    yield from raw_access_faults(name.parts[0], text)
    yield from static_faults(name.as_posix(), text)


def main() -> int:
    files = sorted(SOURCES.glob("*/**/*.[ch]"))
    found = [f"{path.relative_to(SOURCES.parent)}:{line}: {fault}" for path in files
             for line, fault in file_faults(path)]
    found += type_name_faults(files)
    print("\n".join(found) or f"the layers hold in {len(files)} files")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
