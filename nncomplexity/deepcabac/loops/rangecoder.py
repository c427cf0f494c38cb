"""A binary range coder.

Each function does one of three jobs, chosen by a constant: it writes the value that it is given, reads one
and ignores the one given, or adds up what writing would cost. So a binarisation is written only once.
"""

import numpy as np
from numpy.typing import NDArray

from nncomplexity.deepcabac.compiling import inlined, leading_zeros

Ints = NDArray[np.int64]
Values = NDArray[np.int32]
Coder = tuple[int, int, int]
"""The interval's low end (reading: the offset in it; counting: the cost), its span, and the next word."""

WRITE, READ, COUNT = range(3)
FULL_SPAN = 1 << 56
LEAST_SPAN = 1 << 24
BIT = 1 << 12
"""The cost of one bit."""
LONGEST_PREFIX = 40
"""More than any 32-bit value needs. It ends a damaged stream's run of ones."""

_COSTS = np.rint(-BIT * np.log2((np.arange(4096) + 0.5) / 4096)).astype(np.int32)


@inlined
def floor_log2(value: int) -> int:
    return 63 - leading_zeros(value)


@inlined
def _refill(job: int, low: int, span: int, position: int, words: Ints) -> Coder:
    if span >= LEAST_SPAN:
        return low, span, position
    at = np.uint64(min(position, len(words) - 1))
    if job == READ:
        return low << 32 | words[at], span << 32, position + 1
    words[at] = low >> 24  # With its carry, which `finish_writing` passes on.
    return (low & (LEAST_SPAN - 1)) << 32, span << 32, position + 1


@inlined
def code_bin(job: int, coder: Coder, words: Ints, chance: int, bit: int) -> tuple[Coder, int]:
    """One decision, whose `chance` of being 1 lies in 1 … 65535 of 65536."""
    low, span, position = coder
    if job == COUNT:
        return (low + _COSTS[(chance if bit else 65536 - chance) >> 4], span, position), bit
    ones = (span >> 16) * chance
    is_zero = (ones - 1 - low) >> 63 if job == READ else bit - 1  # A mask: a branch here is unpredictable.
    low += -(ones & is_zero) if job == READ else ones & is_zero
    span = ones + ((span - 2 * ones) & is_zero)
    return _refill(job, low, span, position, words), is_zero + 1


@inlined
def _code_few_bits(job: int, coder: Coder, words: Ints, count: int, value: int) -> tuple[Coder, int]:
    low, span, position = coder
    span >>= count
    if job == READ:
        value = min(np.int64(np.uint64(low) // np.uint64(span)), (1 << count) - 1)  # type: ignore[assignment]
        low = min(low - value * span, span - 1)  # Both limits act on damaged streams only.
    else:
        low += value * span
    return _refill(job, low, span, position, words), value


@inlined
def code_plain_bits(job: int, coder: Coder, words: Ints, count: int, value: int) -> tuple[Coder, int]:
    """The lowest `count` bits of `value`, bypassing the models."""
    if job == COUNT:
        return (coder[0] + count * BIT, coder[1], coder[2]), value & ((1 << count) - 1)
    result = 0
    while count > 0:
        piece = min(count, 12)
        count -= piece
        coder, bits = _code_few_bits(job, coder, words, piece, (value >> count) & ((1 << piece) - 1))
        result = result << piece | bits
    return coder, result


@inlined
def code_natural(job: int, coder: Coder, words: Ints, number: int) -> tuple[Coder, int]:
    """Order-0 Exp-Golomb, all in plain bits."""
    length = 0
    while length < 32:
        coder, longer = code_plain_bits(job, coder, words, 1, int(length < floor_log2(number + 1)))
        if not longer:
            break
        length += 1
    coder, tail = code_plain_bits(job, coder, words, length, number + 1)
    return coder, (1 << length) + tail - 1


@inlined
def finish_writing(coder: Coder, words: Ints) -> int:
    """End with the number in the interval that has most trailing zeros. Returns how many words are filled."""
    low, span, position = coder
    if position + 2 > len(words):
        return -1
    last = low + span - 1
    zeros = floor_log2(low - 1 ^ last) if low else 56
    low = last >> zeros << zeros
    words[position] = low >> 24
    words[position + 1] = (low & (LEAST_SPAN - 1)) << 8
    for index in range(position, 0, -1):
        words[index - 1] += words[index] >> 32
        words[index] &= 0xFFFFFFFF
    return position + 2


def empty_words(values: int) -> Ints:
    """Room for 96 bits a value, which adaptive contexts never need. Unused pages cost nothing."""
    return np.empty(3 * values + 8192, np.int64)


def payload_of(words: Ints, filled: int) -> bytes:
    if filled < 0:
        raise OverflowError("the range coder ran out of room")
    return words[:filled].astype(">u4").tobytes().rstrip(b"\0")  # The reader supplies the zeros.


def words_of(payload: bytes | memoryview) -> Ints:
    padded = b"".join((b"\0", payload, bytes(15 - len(payload) % 4)))
    return np.frombuffer(padded, ">u4").astype(np.int64)
