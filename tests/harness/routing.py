"""Routing tables and back ends of a test's own."""

import contextlib
import io
from unittest import mock

import mlx.core as mx

from mlx_kernels import _routing
from mlx_kernels._routing import entry, table


def graph_of(result):
    graph = io.StringIO()
    mx.export_to_dot(graph, result)
    return graph.getvalue()


def is_ours(result):
    return "Mk" in graph_of(result)


@contextlib.contextmanager
def _changed(*arguments):
    _routing.forget_choices()
    try:
        with mock.patch.object(*arguments):
            yield
    finally:
        _routing.forget_choices()


def every_class_goes_to(side):
    return _changed(table.Table, "side", lambda *_: side)


def saved_in(folder):
    return _changed(table.platformdirs, "user_cache_path", lambda name: folder)


@contextlib.contextmanager
def unmeasured_mac(device):
    """Calls are still built for this machine's device."""
    identity = table.identity("cpu")
    with (
        _changed(table, "identity", lambda _: identity),
        _changed(table.platform, "system", lambda: "Darwin"),
        _changed(entry, "back_end", lambda stream: device),
    ):
        yield
