"""The rules of Metal that C++ for OpenCL does not enforce by itself."""

import graphlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from tests.metal import entry_points
from tests.metal.syntax_tree import Node, parse
from tests.metal.translate import translate
from tests.toolchain import ToolError

_FUNCTIONS = {"FunctionDecl", "CXXMethodDecl", "CXXConversionDecl", "CXXConstructorDecl"}
_VARIABLES = {"VarDecl", "ParmVarDecl", "FieldDecl"}
_CASTS = {"CStyleCastExpr", "CXXReinterpretCastExpr", "CXXStaticCastExpr"}
_FORBIDDEN = {
    "LambdaExpr": "a lambda",
    "GotoStmt": "goto",
    "CXXNewExpr": "new",
    "CXXDeleteExpr": "delete",
    "GCCAsmStmt": "assembly",
    "DecompositionDecl": "a structured binding",
    "public": "a derived class",
    "protected": "a derived class",
    "private": "a derived class",
    "virtual": "a derived class",
}
_SPACE = re.compile(r"__(global|local|constant|private|msl_type\d+)\b")


class LanguageError(Exception):
    """Apple's compiler would refuse the source."""


def check(
    source: str, include: Sequence[Path] = (), most_bytes: int = entry_points.MAX_THREADGROUP_BYTES
) -> tuple[str, Node]:
    """Raises LanguageError, or returns the translated text and its tree."""
    try:
        text = translate(source, include)
        tree = parse(text)
    except ToolError as error:
        raise LanguageError(str(error)) from None
    problems = [
        *(problem for node in tree.walk() for problem in _node_problems(node)),
        *_static_problems(tree),
        *_recursion(tree),
        *entry_points.problems(tree, most_bytes),
    ]
    if problems:
        raise LanguageError("\n".join(Counter(problems)))
    return text, tree


def _node_problems(node: Node) -> Iterator[str]:
    kind = node.kind
    if kind in _FORBIDDEN:
        yield f"Metal does not allow {_FORBIDDEN[kind]}"
    if "long long" in node.text or "__int128" in node.text:
        yield "Metal has no long long"
    if (kind in _VARIABLES or kind in _CASTS) and _lacks_space(node.type):
        yield f"no address space: {node.name} {node.type}"
    if kind in _FUNCTIONS:
        result, _, rest = node.type.partition("(")
        if _lacks_space(result):
            yield f"no address space: the result of {node.name}"
        is_static = "static" in node.text.rpartition("'")[2]
        if "__generic" in rest.rpartition(")")[2] and not is_static:
            yield f"no address space: member function {node.name} must be qualified"
    if kind == "ImplicitCastExpr" and "part_of_explicit_cast" not in node.text:
        converts = "<FloatingCast>" in node.text or "<IntegralToFloating>" in node.text
        if converts and node.type.endswith("__bf16"):
            yield "conversion to bfloat must be explicit"
        if converts and node.type.endswith("half") and node.children[0].type.endswith("__bf16"):
            yield "conversion from bfloat to half must be explicit"


def _lacks_space(type_name: str) -> bool:
    if "__generic" in type_name:
        return True
    # In a template, clang leaves `T*` as it is written.
    pointee = re.match(r"([^*&]*)[*&]", re.sub(r"<.*>", "", type_name))
    return pointee is not None and "[" not in pointee[1] and not _SPACE.search(pointee[1])


def _static_problems(tree: Node) -> Iterator[str]:
    for node in tree.walk():
        # OpenCL puts a variable that outlives a call in device memory, unless it says otherwise.
        is_pointer = re.search(r"[*&]", node.type)
        if node.kind == "VarDecl" and "__global" in node.type and not is_pointer:
            yield f"{node.name} must be in the constant address space"


def _recursion(tree: Node) -> Iterator[str]:
    first_declaration: dict[str, str] = {}
    calls: dict[str, list[str]] = {}
    for node in tree.walk():
        if node.kind not in _FUNCTIONS:
            continue
        earlier = re.search(r"prev (0x\w+)", node.text)
        identity = first_declaration.get(earlier[1], earlier[1]) if earlier else node.id
        first_declaration[node.id] = identity
        calls.setdefault(identity, []).extend(
            re.findall(r"0x[0-9a-f]+", use.text)[-1]
            for use in node.walk()
            if use.kind in ("DeclRefExpr", "MemberExpr")
        )
    graph = {f: {first_declaration.get(g, g) for g in used} for f, used in calls.items()}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError:
        yield "Metal does not allow recursion"
