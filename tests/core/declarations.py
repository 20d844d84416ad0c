#!/usr/bin/env python3
"""Compares what the public headers declare with declarations.txt, which is only ever added to. It needs clang.

With --add it appends the new declarations to that file.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
LIST = HERE / "declarations.txt"


def clang(*options):
    source = "#include <tapegrad/tapegrad.h>\n#include <tapegrad/dist.h>\n"
    command = ["clang", "-xc", "-std=c11", f"-I{HERE.parent.parent / 'include'}", *options, "-"]
    return subprocess.run(command, input=source, text=True, capture_output=True, check=True).stdout


def type_of(node):
    return node["type"]["qualType"].replace("_Bool", "bool")


def members(node, kind):
    return [member for member in node.get("inner", []) if member["kind"] == kind]


def describe(node):
    name = node["name"]
    if node["kind"] == "FunctionDecl" or (node["kind"] == "TypedefDecl" and "(" in type_of(node)):
        yield f"{name}: {type_of(node)}"
    fields = members(node, "FieldDecl")
    for place, field in enumerate(fields):
        yield f"{name}.{field['name']}: field {place}, {type_of(field)}"
    if fields and fields[0]["name"] != "size":  # Only a struct that begins with its size may grow.
        yield f"{name}: {len(fields)} fields"
    for constant in members(node, "EnumConstantDecl"):
        yield f"{constant['name']}: {name} {members(constant, 'ConstantExpr')[0]['value']}"


def declarations():
    for node in json.loads(clang("-fsyntax-only", "-Xclang", "-ast-dump=json"))["inner"]:
        if node.get("name", "").startswith("tg_"):
            yield from describe(node)
    for name in sorted(re.findall(r"^#define (TG_\w+)", clang("-E", "-dM"), re.MULTILINE)):
        yield f"{name}: macro"


def main():
    declared, listed = list(declarations()), LIST.read_text().splitlines()
    lost = [line for line in listed if line not in declared]
    new = [line for line in declared if line not in listed]
    if sys.argv[1:] == ["--add"]:
        LIST.write_text("".join(f"{line}\n" for line in listed + new))
        new = []
    for line in lost:
        print(f"changed or removed: {line}")
    for line in new:
        print(f"new, so add it with --add: {line}")
    print(f"{len(declared)} declarations, {len(lost)} lost, {len(new)} unlisted")
    return 1 if lost or new else 0


if __name__ == "__main__":
    sys.exit(main())
