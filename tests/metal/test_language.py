"""The language check refuses what Apple's compiler would, and accepts MLX's own kernels."""

import pytest

from tests.metal import entry_points, simulator
from tests.metal.language import LanguageError, check
from tests.platforms.cross import macos_mlx

pytestmark = pytest.mark.skipif(not simulator.AVAILABLE, reason="needs ziglang on x86-64 Linux")

ARGUMENTS = "device float* out [[buffer(0)]], uint i [[thread_position_in_grid]]"


def kernel(body="", before="", arguments=ARGUMENTS):
    return f"""#include <metal_stdlib>
        using namespace metal;
        {before}
        [[kernel]] void planted({arguments}) {{ {body} }}"""


MISTAKES = {
    "pointer without a space": (kernel("float x; float* p = &x;"), "no address space"),
    "reference without a space": (kernel(before="void f(float& x) {}"), "no address space"),
    "template without a space": (
        kernel(before="template <class T> void f(T* x) {}"),
        "no address space",
    ),
    "cast without a space": (kernel("*(int*)out = 1;"), "no address space"),
    "unqualified member": (kernel(before="struct S { void f() {} };"), "must be qualified"),
    "wrong space": (kernel("thread float* p = out;"), "address space|cannot initialize"),
    "member in the wrong space": (
        kernel("((device S*)out)->f();", "struct S { void f() thread {} };"),
        "cannot initialize object",
    ),
    "global variable": (kernel(before="constexpr int n = 4;"), "constant address space"),
    "double": (kernel("double x = out[i];"), "'double'"),
    "long long": (kernel("long long x = i;"), "long long"),
    "long long literal": (kernel("out[i] = 1LL << 40;"), "long long"),
    "lambda": (kernel("auto f = [](float x) { return x; };"), "lambda"),
    "derived class": (kernel(before="struct A {}; struct B : A {};"), "derived class"),
    "recursion": (
        kernel(before="int f(int); int g(int n) { return f(n); } int f(int n) { return g(n); }"),
        "recursion",
    ),
    "goto": (kernel("goto end; end:;"), "goto"),
    "C++20": (kernel("struct S { int a; }; S s = {.a = 1};"), "C\\+\\+20"),
    "deduced class arguments": (
        kernel("S s = {1};", "template <class T> struct S { constexpr S(T) thread {} };"),
        "C\\+\\+17",
    ),
    "auto template parameter": (kernel(before="template <auto N> void f() {}"), "C\\+\\+17"),
    "converted popcount": (kernel("popcount(ulong(i));"), "deleted"),
    "pointer as bits": (kernel("as_type<ulong>(out);"), "no pointers"),
    "standard library": (kernel(before="#include <cmath>"), "not found"),
    "keyword as a name": (kernel("int fragment = 0;"), "error"),
    "implicit bfloat": (kernel("bfloat x = out[i];"), "must be explicit"),
    "bfloat to half": (kernel("half x = bfloat(out[i]);"), "must be explicit|cannot initialize"),
    "shuffled bool": (kernel("simd_shuffle_xor(i > 0, 1);"), "deleted"),
    "shuffled bfloat": (kernel("simd_shuffle_xor(bfloat(out[i]), 1);"), "deleted"),
    "shuffled 64 bits": (kernel("simd_shuffle_xor(ulong(i), 1);"), "ambiguous"),
    "mixed min": (kernel("min(i, 1);"), "ambiguous"),
    "vector of the wrong size": (kernel("float4 a(1, 2, 3);"), "no matching constructor"),
    "unknown attribute": (kernel(arguments="uint i [[thread_id]]"), "unknown attribute"),
    "signed position": (kernel(arguments="int i [[thread_position_in_grid]]"), "wrong type"),
    "vector index": (kernel(arguments="uint3 i [[thread_index_in_simdgroup]]"), "wrong type"),
    "mixed positions": (kernel(arguments=ARGUMENTS + ", uint3 n [[threads_per_grid]]"), "mixed"),
    "buffer by value": (kernel(arguments="float x [[buffer(0)]]"), "must be a device or constant"),
    "buffer slot twice": (kernel(arguments=ARGUMENTS + ", device int* b [[buffer(0)]]"), "slots"),
    "buffer slot 31": (kernel(arguments="device int* b [[buffer(31)]]"), "slots"),
    "duplicate name": (kernel(before="kernel void planted(device int* b) {}"), "duplicate"),
    "threadgroup memory": (
        kernel("threadgroup float a[8000]; threadgroup float4 b[49];"),
        "too much threadgroup memory",
    ),
    "threadgroup variable in a helper": (
        kernel(before="void f() { threadgroup float a[4]; }"),
        "outside a kernel",
    ),
    "2048 threads": (
        kernel(before="[[kernel, max_total_threads_per_threadgroup(2048)]] void big() {}"),
        "too many threads",
    ),
    "a bound of 32 threads": (
        kernel(before="[[kernel, max_total_threads_per_threadgroup(32)]] void small() {}"),
        "under 64 threads",
    ),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_mistake_is_caught(mistake):
    source, message = MISTAKES[mistake]
    with pytest.raises(LanguageError, match=message):
        check(source)


def test_valid_kernel_is_accepted():
    body = "float4 a(1, 2, 3, 4); threadgroup float all[8192]; out[i] = a.w * 0.5 + float2(1).x;"
    (entry,) = entry_points.kernels(check(kernel(body))[1])
    assert entry_points.threadgroup_bytes(entry) == 32 << 10


# What MLX pastes in before each of these headers, and an instance of each kernel.
MLX_KERNELS = {
    "hadamard.h": (
        "void hadamard_radix_m(thread float*);",
        ["hadamard_n<bfloat, 4096, 16, 4>", "hadamard_m<half, 128, 28, 4>"],
    ),
    "gemv_masked.h": (
        "template <class I> I elem_to_loc(uint, const constant int*, const constant I*, int);",
        [
            "gemv_masked<float, bool, float, 2, 1, 2, 16, 4, 4, true>",
            "gemv_t_masked<half, nomask_t, bool, 1, 2, 8, 4, 4, 4, false>",
        ],
    ),
}


@pytest.mark.network("macos-wheel")
@pytest.mark.parametrize("header", MLX_KERNELS)
def test_mlxs_own_kernels_are_accepted(header):
    before, instances = MLX_KERNELS[header]
    source = f'{before}\n#include "mlx/backend/metal/kernels/{header}"\n'
    source += "".join(f"template [[kernel]] decltype({i}) {i};\n" for i in instances)
    _, tree = check(source, include=[macos_mlx() / "include"])
    assert {k.name for k in entry_points.kernels(tree)} == {i.partition("<")[0] for i in instances}
