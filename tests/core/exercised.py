#!/usr/bin/env python3
"""Fails if an exported function is named by no fuzzer, or by no test that refuses its requests for memory."""

import re
import sys
from fnmatch import fnmatch
from pathlib import Path

TESTS = Path(__file__).parents[1]

FUZZERS = ["fuzz/**/*.[ch]", "flat/named_calls.h"]
MEMORY_TESTS = [
    "stress/memory/*.c",
    "stress/network.c",
    "core/op_case*",
    "flat/named_calls.h",
    "nn/layer_list.h",
    "nn/test_memory.c",
    "io/test_*_faults.c",
    "dist/memory_cases.c",
]

# Each is a reason, and the patterns of the functions that it excuses.
NOT_FUZZED = {
    "They take nothing that could be wrong": "tg_none tg_optional_of tg_op_count tg_version",
}
NEVER_REFUSED = {
    "They have no context to take memory from": "tg_derive_key tg_dims_equal tg_dims_of tg_dtype_name tg_flat_op_* "
    "tg_flat_attribute_id tg_none tg_onnx_op_at tg_op_count tg_op_name tg_op_next tg_optional_of "
    "tg_per_channel_of tg_version",
}


def faults(exported: set[str], sources: list[str], excuses: dict[str, str], place: str) -> list[str]:
    code = "".join(path.read_text() for pattern in sources for path in TESTS.glob(pattern))
    missing = exported - set(re.findall(r"\btg_\w+", re.sub(r"/\*.*?\*/", "", code, flags=re.DOTALL)))
    patterns = " ".join(excuses.values()).split()
    unexcused = [name for name in sorted(missing) if not any(fnmatch(name, each) for each in patterns)]
    idle = [each for each in patterns if not any(fnmatch(name, each) for name in missing)]
    return [f"{name}: add it to {place}" for name in unexcused] + [f"{each}: it needs no excuse" for each in idle]


def main() -> int:
    exported = {name for path in TESTS.glob("core/*_symbols.txt") for name in path.read_text().split()}
    found = faults(exported, FUZZERS, NOT_FUZZED, "tests/fuzz")
    found += faults(exported, MEMORY_TESTS, NEVER_REFUSED, "tests/stress/memory")
    print(*found, f"{len(exported)} functions, {len(found)} faults", sep="\n")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
