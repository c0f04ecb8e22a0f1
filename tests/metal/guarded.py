"""Memory for a simulated buffer, in which a stray access faults or leaves a mark."""

import ctypes
import mmap

_GUARD = 256 * mmap.PAGESIZE
_ALIGNMENT = 16
_NAN = 0xFF  # in every float type

_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


class GuardedBuffer:
    """`size` bytes of NaN that lie against the guard pages at one end, as far as `like`'s
    alignment allows. The rest of the open pages is NaN too, and must stay so."""

    def __init__(self, like: int, size: int, against_end: bool) -> None:
        self.size = size
        self._open = -(-(size + _ALIGNMENT) // mmap.PAGESIZE) * mmap.PAGESIZE
        self._memory = mmap.mmap(-1, self._open + 2 * _GUARD)
        base = ctypes.addressof(ctypes.c_char.from_buffer(self._memory))
        self._pages = base + _GUARD
        ctypes.memset(self._pages, _NAN, self._open)
        _mprotect(base, _GUARD, 0)
        _mprotect(self._pages + self._open, _GUARD, 0)
        self._start = like % _ALIGNMENT
        if against_end:
            self._start += (self._open - size - self._start) // _ALIGNMENT * _ALIGNMENT
        self.address = self._pages + self._start

    def make_read_only(self) -> None:
        _mprotect(self._pages, self._open, mmap.PROT_READ)

    def margins_intact(self) -> bool:
        end = self._start + self.size
        margins = ctypes.string_at(self._pages, self._start) + ctypes.string_at(
            self._pages + end, self._open - end
        )
        return margins.count(_NAN) == len(margins)
