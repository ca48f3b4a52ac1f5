"""A stand-in for the pynq package and a board, with the rules of pynq's DMA class and of PG021.

Memory has a cache: the DMA sees only what was flushed, and the program only what was invalidated.
Where the real thing would hang or be undefined, this raises Violation.
"""

from pathlib import Path
from types import SimpleNamespace

import numpy as np

HALTED, IDLE, INTERNAL_ERROR, DECODE_ERROR = 0x01, 0x02, 0x10, 0x40
PLL_MHZ = 1500


class Violation(BaseException):
    """It is no Exception, so that the driver cannot handle it."""


class Buffer(np.ndarray):
    def flush(self):
        self.memory[:], self.is_dirty = self, False

    def invalidate(self):
        self[:] = self.memory

    def freebuffer(self):
        self.board.buffers = [other for other in self.board.buffers if other is not self]


class Channel:
    def __init__(self, dma, is_sender):
        self._dma, self._is_sender = dma, is_sender
        self.status, self.buffer, self.length, self.transferred = 0, None, 0, 0
        self._is_first = True

    def _read(self):
        self._dma.advance()
        return self.status

    running = property(lambda self: not self._read() & HALTED)
    idle = property(lambda self: bool(self._read() & IDLE))
    error = property(lambda self: bool(self._read() & 0x70))

    def start(self):
        if self._dma.resetting or self.status & 0x70:
            raise Violation("start() would wait for ever")
        self.status, self._is_first = self.status & ~HALTED, True

    def transfer(self, array, start=0, nbytes=0):
        if not self.running:
            raise RuntimeError("DMA channel not started")
        if not self.idle and not self._is_first:
            raise RuntimeError("DMA channel not idle")
        nbytes = nbytes or array.nbytes - start
        if nbytes > self._dma.buffer_max_size:
            raise ValueError(f"Transfer size is {nbytes} bytes, which exceeds the maximum")
        if (array.physical_address + start) % self._dma.board.bus_bytes:
            raise RuntimeError("DMA does not support unaligned transfers")
        if not any(array is known for known in self._dma.board.buffers):
            raise Violation("the buffer is freed, or is not from allocate()")
        if start + nbytes > array.nbytes:
            raise Violation("the transfer runs past its buffer")
        if self._is_sender:
            if self._dma.recvchannel.buffer is None:
                raise Violation("the reply has no buffer yet")
            array.flush()
        self.buffer, self.start_at, self.length = array, start, nbytes
        self.status, self._is_first, self.transferred = 0, False, 0
        self._dma.polls = 0

    def wait(self):
        if not self.running:
            raise RuntimeError("DMA channel not started")
        if not self.idle:
            raise Violation("wait() would never return if the design hung now")
        if not self._is_sender:
            self.buffer.invalidate()
        self.transferred, self.buffer = self.length, None


class Dma:
    def __init__(self, board):
        self.board, self.buffer_max_size, self.mmio = board, board.limit, self
        self.resetting, self.polls = 0, 0
        self.sendchannel, self.recvchannel = Channel(self, True), Channel(self, False)

    def write(self, offset, value):
        if (offset, value) not in ((0x00, 0x4), (0x30, 0x4)):
            raise Violation(f"a write of {value:#x} to {offset:#x}")
        self.resetting = float("inf") if self.board.reset_hangs else 3

    def read(self, offset):
        if offset in (0x04, 0x34):
            return (self.sendchannel if offset == 0x04 else self.recvchannel).status
        if self.resetting == 1:
            self.board.is_jammed = False  # the shell's reset is the DMA's reset output
            self.board.events.append("reset")
            for channel in (self.sendchannel, self.recvchannel):
                channel.status, channel.buffer = HALTED, None
        self.resetting = max(self.resetting - 1, 0)
        return 0x4 if self.resetting else 0

    def advance(self):
        """Moves the data, a few polls after both channels have started."""
        send, receive, board = self.sendchannel, self.recvchannel, self.board
        self.polls += 1
        if send.buffer is None or send.status or self.polls < 4 or board.is_jammed:
            return
        if board.interrupt:
            board.interrupt, board.is_jammed = False, True
            raise KeyboardInterrupt
        if board.is_unreachable:
            send.status = HALTED | DECODE_ERROR
            return
        payload = send.buffer.memory[send.start_at :][: send.length].tobytes()
        reply = board.design(payload, receive.length)
        board.events.append(len(payload))
        send.status = IDLE
        if len(reply) > receive.length:
            receive.status = HALTED | INTERNAL_ERROR
            return
        target = receive.buffer
        target.memory[receive.start_at :][: len(reply)] = np.frombuffer(reply, np.uint8)
        if target.is_dirty:  # the cache writes its own lines back
            target.memory[:] = target
        receive.status, receive.length = IDLE, len(reply)


class Clocks:
    """Loading sets dividers for a slower source than this board has, and a request is rounded."""

    divisor = 10

    @property
    def fclk0_mhz(self):
        return PLL_MHZ / self.divisor

    @fclk0_mhz.setter
    def fclk0_mhz(self, wanted):
        self.divisor = round(PLL_MHZ / wanted)


class Board:
    """Put one in sys.modules as pynq. `design(payload, reply_bytes)` is its programmable logic."""

    def __init__(self, design, limit=2**26 - 1, bus_bytes=8):
        self.design, self.limit, self.bus_bytes = design, limit, bus_bytes
        self.buffers, self.events, self.Clocks = [], [], Clocks()
        self.is_jammed = self.is_unreachable = self.reset_hangs = self.interrupt = False

    def Overlay(self, name):
        for file in (Path(name), Path(name).with_suffix(".hwh")):
            if not file.is_file():
                raise OSError(f"{file} does not exist")
        self.events.append("load")
        self.is_jammed, self.Clocks.divisor = False, 10
        return SimpleNamespace(axi_dma_0=Dma(self))

    def allocate(self, shape, dtype):
        buffer = np.zeros(shape, dtype).view(Buffer)
        buffer.memory, buffer.is_dirty = np.full(shape, 0xEE, dtype), True
        buffer.board, buffer.physical_address = self, 0x1000_0000 + 0x40_0000 * len(self.buffers)
        self.buffers.append(buffer)
        return buffer
