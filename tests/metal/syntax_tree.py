"""Reads clang's text dump of a syntax tree, which is many times faster than its JSON."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from tests.metal.translate import clang

_LINE = re.compile(r"([| `-]*)(\S+) ?(.*)")
_TYPE = re.compile(r"(\S*) '([^']*)'(?::'([^']*)')?")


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
    path = [root]
    start = re.search(r"__msl_end 'int'\n.*\n", dump)
    assert start is not None
    for indent, kind, rest in _LINE.findall(dump, start.end()):
        node = Node(kind, rest)
        del path[max(1, len(indent) // 2) :]
        path[-1].children.append(node)
        path.append(node)
    return root
