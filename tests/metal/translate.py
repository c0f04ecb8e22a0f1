"""Turns Metal source into the C++ for OpenCL that clang can check and compile."""

import itertools
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from tests.toolchain import ZIG, run

INCLUDE = Path(__file__).parent / "include"

# Metal has no double, and its floating literals are float.
_LANGUAGE = shlex.split(
    "-x clcpp -cl-std=clc++2021 -cl-no-stdinc -nostdinc -cl-single-precision-constant "
    "-Xclang -cl-ext=-cl_khr_fp64,-__opencl_c_fp64 -fno-exceptions -fno-rtti "
    "-Werror=c++20-extensions -Werror=c99-designator -Werror=vla -Werror=return-type "
    "-Werror=pre-c++17-compat -Werror=zero-length-array -Wno-duplicate-decl-specifier "
    "-Wno-parentheses -Wno-bitwise-conditional-parentheses -fno-color-diagnostics "
    "-fno-spell-checking"
)

# Metal 3.1 is C++14. MLX's own kernels rely on this one extension too.
_IF_CONSTEXPR = r"""_Pragma("clang diagnostic push")
_Pragma("clang diagnostic ignored \"-Wpre-c++17-compat\"")
if constexpr _Pragma("clang diagnostic pop")""".replace("\n", " ")
_VARIABLE = re.compile(r"(?<=[;{}])(\s*)__msl_threadgroup\s+([\w:<>, ]+?)\s+(\w+)\s*(\[[^;]*\])?;")
_ATTRIBUTES = re.compile(r"\[\[(.*?)\]\](?!\])", re.DOTALL)


def clang(text: str, *flags: object) -> str:
    return run(ZIG, "clang", *_LANGUAGE, *flags, "-", text=text)


def translate(source: str, include: Sequence[Path] = ()) -> str:
    folders = [f"-I{folder}" for folder in (INCLUDE, *include)]
    text = clang(source, "-E", "-P", "-include", "metal_stdlib", *folders)
    text = re.sub(r"\bkernel\s+void\b", "[[kernel]] void", text)
    text = _ATTRIBUTES.sub(_annotations, text)
    ids = itertools.count()
    text = _VARIABLE.sub(lambda match: _shared_variable(match, next(ids)), text)
    return text.replace("__msl_threadgroup", "__local").replace("if constexpr", _IF_CONSTEXPR)


def _annotations(match: re.Match[str]) -> str:
    """Clang drops attributes that it does not know, but keeps annotations in its syntax tree."""
    attributes = re.findall(r"\w+(?:\s*\((?:[^()]|\([^()]*\))*\))?", match[1].replace("__msl_", ""))
    names = ("".join(attribute.split()).replace('"', "") for attribute in attributes)
    return " ".join(f'__attribute__((annotate("{name}")))' for name in names)


def _shared_variable(match: re.Match[str], number: int) -> str:
    """A threadgroup variable becomes a reference to memory that the simulator shares out."""
    space, element, name, extents = match.groups("")
    kind = f"__msl_type{number}"
    return (
        f"{space}typedef __local {element} {kind}{extents}; "
        f"typedef char __msl_bytes{number}[sizeof({kind})]; "
        f"__local {kind}& {name} = "
        f"*(__local {kind}*)__msl::msl_threadgroup_variable({number}, sizeof({kind}));"
    )
