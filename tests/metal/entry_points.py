"""The rules for kernel functions: their attributes, arguments and threadgroup memory."""

import re
from collections import Counter
from collections.abc import Iterator

from tests.metal.syntax_tree import Node

MAX_BUFFERS = 31
MAX_THREADS = 1024
MAX_THREADGROUP_BYTES = 32 << 10

# Positions may be vectors, but all of one kernel's must have the same number of components.
POSITIONS = {
    "thread_position_in_grid",
    "threads_per_grid",
    "threadgroup_position_in_grid",
    "threadgroups_per_grid",
    "thread_position_in_threadgroup",
    "threads_per_threadgroup",
}
INDICES = {
    "thread_index_in_threadgroup",
    "thread_index_in_simdgroup",
    "simdgroup_index_in_threadgroup",
}
_KNOWN = (
    POSITIONS | INDICES | {"kernel", "buffer", "threadgroup", "max_total_threads_per_threadgroup"}
)
_ID_TYPE = re.compile(r"unsigned (?:int|short)|__msl::vec<unsigned (?:int|short), ([23])>")


def kernels(tree: Node) -> list[Node]:
    """Kernel functions, and the instances of kernel templates."""
    patterns = {
        next(child.id for child in node.children if child.kind == "FunctionDecl")
        for node in tree.walk()
        if node.kind == "FunctionTemplateDecl"
        and any(child.kind == "FunctionDecl" for child in node.children)
    }
    return [
        node
        for node in tree.walk()
        if node.kind == "FunctionDecl" and "kernel" in node.annotations and node.id not in patterns
    ]


def arguments(kernel: Node) -> list[Node]:
    return [child for child in kernel.children if child.kind == "ParmVarDecl"]


def attribute_number(node: Node, attribute: str) -> int | None:
    matches = (re.fullmatch(rf"{attribute}\((\d+)\)", text) for text in node.annotations)
    return next((int(match[1]) for match in matches if match), None)


def threadgroup_bytes(function: Node) -> int:
    sizes = (
        int(re.findall(r"\d+", node.type)[-1])
        for node in function.walk()
        if node.kind == "TypedefDecl" and node.name.startswith("__msl_bytes")
    )
    return sum(-(-size // 16) * 16 for size in sizes)


def problems(tree: Node, most_bytes: int) -> Iterator[str]:
    for node in tree.walk():
        for attribute in node.annotations:
            if attribute.partition("(")[0] not in _KNOWN:
                yield f"unknown attribute {attribute}"
        is_helper = node.kind in ("FunctionDecl", "CXXMethodDecl") and not node.annotations
        if is_helper and any(
            use.kind == "TypedefDecl" and "__msl_bytes" in use.text for use in node.walk()
        ):
            yield f"threadgroup variable outside a kernel, in {node.name}"

    found = kernels(tree)
    plain = (k for k in found if not any(c.kind == "TemplateArgument" for c in k.children))
    for name, count in Counter(kernel.name for kernel in plain).items():
        if count > 1:
            yield f"duplicate kernel name {name}"
    for kernel in found:
        if not kernel.type.startswith("void "):
            yield f"kernel {kernel.name} must return void"
        if threadgroup_bytes(kernel) > most_bytes:
            yield f"too much threadgroup memory: {threadgroup_bytes(kernel)} bytes"
        bound = attribute_number(kernel, "max_total_threads_per_threadgroup") or MAX_THREADS
        if bound > MAX_THREADS:
            yield f"too many threads in a threadgroup of {kernel.name}"
        if bound < 64:
            yield f"{kernel.name} declares under 64 threads, which breaks barriers on an M2"
        yield from _argument_problems(kernel)


def _argument_problems(kernel: Node) -> Iterator[str]:
    slots: list[int] = []
    components = set()
    for argument in arguments(kernel):
        attribute = next(iter(argument.annotations), "")
        if attribute in POSITIONS | INDICES:
            match = _ID_TYPE.fullmatch(re.sub(r"(const|__private) ", "", argument.type))
            if not match or (match[1] and attribute in INDICES):
                yield f"wrong type for {attribute}: {argument.written_type}"
            elif attribute in POSITIONS:
                components.add(match[1])
            continue
        if not re.search(r"__(global|constant)\b.*[*&]", argument.type):
            yield f"buffer {argument.name} must be a device or constant pointer or reference"
        slot = attribute_number(argument, "buffer")
        slots.append(min(set(range(len(slots) + 1)) - set(slots)) if slot is None else slot)
    if len(components) > 1:
        yield f"mixed scalar and vector positions in {kernel.name}"
    if len(set(slots)) < len(slots) or max(slots, default=0) >= MAX_BUFFERS:
        yield f"buffer slots must differ and be under {MAX_BUFFERS}: {slots}"
