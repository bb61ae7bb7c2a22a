"""Operators on strings, which are arrays of Python objects."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from armnn.ir.graph import Array, Layer
from armnn.reference.kernels.common import Ints, Result, kernel

_STRING = 8  # in ONNX's TensorProto.DataType


def _each(function: Callable[[Any], object], x: Array, dtype: type = object) -> Array:
    return np.array([function(item) for item in x.ravel().tolist()], dtype).reshape(x.shape)


def _writes_numbers(layer: Layer) -> str | None:
    source = layer.inputs[0].dtype if layer.inputs[0] else None
    if layer.attributes["to"] == _STRING and source is not None and source.kind in "biuf":
        return None
    return "its other kernel writes numbers as text"


@kernel("Cast", supports=_writes_numbers)
def cast_to_text(x: Array, *, to: int) -> Result:
    """ONNX leaves the format of numbers open, so this follows ONNX Runtime."""

    def write(number: float) -> str:
        if isinstance(number, int):
            return f"{number:d}"
        return "NaN" if math.isnan(number) else f"{number:.8g}".replace("inf", "INF")

    return _each(write, x)


def _reads_as_in_re2(layer: Layer) -> str | None:
    pattern = layer.attributes.get("pattern", "")
    try:
        if "[:" in pattern:  # Python would take a class such as [[:alpha:]] for its letters
            raise re.error("the pattern has a named character class")
        re.compile(pattern, re.ASCII)
    except re.error as error:
        return f"Python does not read its pattern as RE2 does ({error})"
    return None


@kernel("RegexFullMatch", supports=_reads_as_in_re2)
def full_match(x: Array, pattern: str = "") -> Result:
    return _each(lambda text: bool(re.fullmatch(pattern, text, re.ASCII)), x, bool)


@kernel("StringSplit")
def split_strings(x: Array, delimiter: str = "", maxsplit: int = -1) -> Result:
    def split(text: str) -> list[str]:
        if not delimiter:
            return text.strip().split(None, maxsplit)
        return text.split(delimiter, maxsplit) if text else []

    rows = [split(text) for text in x.ravel().tolist()]
    width = max(map(len, rows), default=0)
    parts = np.array([row + [""] * (width - len(row)) for row in rows], object)
    return parts.reshape(*x.shape, width), np.array([*map(len, rows)], np.int64).reshape(x.shape)


@kernel("StringNormalizer")
def normalize_strings(
    x: Array,
    case_change_action: str,
    is_case_sensitive: int,
    stopwords: Sequence[str] = (),
    locale: str = "",  # Unicode's own cases are used
) -> Result:
    fold = str if is_case_sensitive else str.lower
    change = {"LOWER": str.lower, "UPPER": str.upper}.get(case_change_action, str)
    dropped = set(map(fold, stopwords))
    kept = [change(text) for text in x.ravel().tolist() if fold(text) not in dropped]
    return np.array(kept or [""], object).reshape(*x.shape[:-1], -1)


@kernel("TfIdfVectorizer")
def count_ngrams(
    x: Array,
    *,
    mode: str,
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: Ints,
    ngram_indexes: Ints,
    pool_strings: tuple[str, ...] = (),
    pool_int64s: Ints = (),
    weights: tuple[float, ...] = (),
) -> Result:
    pool = pool_strings or pool_int64s
    grams = [
        pool[start : start + length]
        for length, (first, end) in enumerate(pairwise((*ngram_counts, len(pool))), 1)
        for start in range(first, end, length)
    ]
    numbers = {gram: number for number, gram in enumerate(grams)}
    y = np.zeros((*x.shape[:-1], max(ngram_indexes) + 1), np.float32)
    for tokens, row in zip(np.atleast_2d(x).tolist(), np.atleast_2d(y), strict=True):
        found = Counter(
            numbers.get(gram)
            for length in range(min_gram_length, max_gram_length + 1)
            for gap in range(1, 2 + (max_skip_count if length > 1 else 0))
            for gram in zip(*(tokens[place * gap :] for place in range(length)), strict=False)
        )
        for number, count in found.items():
            if number is not None:
                weight = weights[number] if weights and mode != "TF" else 1
                row[ngram_indexes[number]] += weight * (1 if mode == "IDF" else count)
    return y
