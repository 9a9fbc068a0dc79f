"""Convolve positive sequences held as logs, to full relative accuracy even far out in the tails."""

import math

import numpy as np
from scipy import fft

from latentia.core.compile import kernel

DIRECT_TERMS = 50_000  # up to here, summing every term is quicker than the FFTs
TRUSTED_SHARE = 1e-5  # an FFT's error is about 1e-16 of its largest output


def log_convolve(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """log(convolve(exp(first), exp(second)))."""
    result = np.full(len(first) + len(second) - 1, np.nan)
    if len(first) * len(second) > DIRECT_TERMS:
        _fill_by_fft(first, second, result, tilt=0.0)
        _extend_into_tail(first, second, result)
        _extend_into_tail(first[::-1], second[::-1], result[::-1])
    _fill_directly(first, second, result)
    return result


def _extend_into_tail(first: np.ndarray, second: np.ndarray, result: np.ndarray) -> None:
    """Tilting both sequences moves the peak, and with it the trusted stretch, towards the right end.

    The last few sums take only as many terms from the end of each sequence.
    """
    reached = -1
    while True:
        known = np.flatnonzero(~np.isnan(result))
        last = known[-1]
        if last == reached or len(known) < 2 or len(result) - last < 64:
            return
        slope = (result[last] - result[known[-2]]) / (last - known[-2])
        count = len(result) - last - 1
        _fill_by_fft(first[-count:], second[-count:], result[-count:], tilt=-2.0 * slope)
        reached = last


def _fill_by_fft(first: np.ndarray, second: np.ndarray, result: np.ndarray, tilt: float) -> None:
    """Fill in the last sums, as many as `result` holds, where the FFT gives them accurately."""
    count = len(first) + len(second) - 1
    length, line = fft.next_fast_len(count, real=True), tilt * np.arange(count)
    tilted = [terms + line[: len(terms)] for terms in (first, second)]
    left, right = (fft.rfft(np.exp(np.maximum(terms - terms.max(), -100.0)), length) for terms in tilted)
    sums = fft.irfft(left * right, length)[:count]
    least, sums, line = TRUSTED_SHARE * sums.max(), sums[-len(result) :], line[-len(result) :]
    logs = np.log(sums.clip(least)) + (tilted[0].max() + tilted[1].max()) - line
    np.copyto(result, logs, where=np.isnan(result) & (sums > least))


@kernel
def _fill_directly(first: np.ndarray, second: np.ndarray, result: np.ndarray) -> None:
    for total in range(len(result)):
        if not math.isnan(result[total]):
            continue
        low, high = max(0, total - len(second) + 1), min(total + 1, len(first))
        peak = -np.inf
        for k in range(low, high):
            peak = max(peak, first[k] + second[total - k])
        mass = 0.0
        for k in range(low, high):
            mass += math.exp(first[k] + second[total - k] - peak)
        result[total] = peak + math.log(mass)
