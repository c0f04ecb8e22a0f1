"""Reads clang's text dump of a syntax tree, which is many times faster than its JSON."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from tests.metal.translate import clang

_LINE = re.compile(r"([| `-]*)(\S+) ?(.*)")
_TYPE = re.compile(r"(\S*) '([^']*)'(?::'([^']*)')?")
# Most of a tree is such nodes, and no rule looks at them unless they have a notable type or name a
# function. They are left out, and their children move up.
_PLAIN = {
    "ArraySubscriptExpr",
    "BinaryOperator",
    "CallExpr",
    "CompoundAssignOperator",
    "CompoundStmt",
    "ConditionalOperator",
    "ConstantExpr",
    "CXXDependentScopeMemberExpr",
    "CXXThisExpr",
    "DeclRefExpr",
    "DeclStmt",
    "DependentScopeDeclRefExpr",
    "ForStmt",
    "IfStmt",
    "ImplicitCastExpr",
    "IntegerLiteral",
    "MemberExpr",
    "ParenExpr",
    "ReturnStmt",
    "SubstNonTypeTemplateParmExpr",
    "UnaryOperator",
    "<<<NULL>>>",
    "value:",
}
_NOTABLE = re.compile(r"half|__bf16|long long|__int128|Function 0x|Method 0x|member function")


@dataclass(slots=True)
class Node:
    kind: str
    text: str
    children: list["Node"] = field(default_factory=list)

    @property
    def id(self) -> str:
        return self.text.partition(" ")[0]

    @property
    def name(self) -> str:
        """Of a declaration."""
        match = _TYPE.search(self.text)
        return match[1] if match else ""

    @property
    def written_type(self) -> str:
        match = _TYPE.search(self.text)
        return match[2] if match else ""

    @property
    def type(self) -> str:
        """With typedefs resolved at the top level."""
        match = _TYPE.search(self.text)
        return (match[3] or match[2]) if match else ""

    @property
    def annotations(self) -> list[str]:
        return [child.text.split('"')[1] for child in self.children if child.kind == "AnnotateAttr"]

    def walk(self) -> Iterator["Node"]:
        """This node and all below it, except what the compiler declared by itself."""
        stack = [self]
        while stack:
            node = stack.pop()
            if not (node.kind.endswith("Decl") and " implicit " in node.text):
                yield node
                stack.extend(reversed(node.children))


def parse(text: str) -> Node:
    """The tree of translated text, without the stand-in header."""
    dump = clang(text, "-fsyntax-only", "-Xclang", "-ast-dump")
    root = Node("TranslationUnitDecl", "")
    path = [(-1, root)]
    start = re.search(r"__msl_end 'int'\n.*\n", dump)
    assert start is not None
    for indent, kind, rest in _LINE.findall(dump, start.end()):
        while path[-1][0] >= len(indent):
            path.pop()
        depth, parent = path[-1]
        is_converted = parent.kind == "ImplicitCastExpr" and len(indent) == depth + 2
        if kind in _PLAIN and not is_converted and not _NOTABLE.search(rest):
            continue
        node = Node(kind, rest)
        parent.children.append(node)
        path.append((len(indent), node))
    return root
