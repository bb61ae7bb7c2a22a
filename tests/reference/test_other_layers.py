"""Random layers of kinds that the kit does not generate, such as text, against ONNX Runtime."""

from zlib import crc32

import numpy as np
import pytest
from onnx import TensorProto

from tests.support.one_layer import assert_agrees, one_layer

TEXTS = ["", "a", "The cat", " two  gaps ", "a,b,,c", "Éa", "the", "1.5"]


class Draw:
    """Each method that is named after an operator returns its inputs and attributes."""

    def __init__(self, op, seed):
        self.random = np.random.default_rng([crc32(op.encode()), seed])
        self.opset, self.outputs = 21, 1

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def numbers(self, shape, dtype="f4"):
        return np.asarray(self.random.integers(-9, 9, shape) / 4).astype(dtype)

    def texts(self, *shapes):
        shape = self.pick(*shapes or [(), (0,), (5,), (2, 3)])
        return np.asarray(self.random.choice(np.array(TEXTS, object), shape), object)

    def sequence(self):
        dtype = self.pick("f4", "i8")
        return [self.numbers((2, 3), dtype) for _ in range(3)]

    def position(self, low, high):
        return np.array(self.random.integers(low, high + 1), self.pick("i4", "i8"))

    def Cast(self):
        numerals = np.array(["1", "-2", "30"], object)
        decimals = np.array(["0.5", "-1e3", "INF", "-inf", "NaN", "3"], object)
        hard = np.array([0, -0.0, 1e-7, 0.1, 1 / 3, 100, 123456789, 1e20, np.inf, -np.inf, np.nan])
        x, to = self.pick(
            (numerals, self.pick("INT64", "INT8", "FLOAT", "DOUBLE")),
            (decimals, self.pick("FLOAT", "DOUBLE", "FLOAT16")),
            (self.numbers(5, self.pick("i8", "i1", "?")), "STRING"),
            (hard.astype(self.pick("f4", "f8")), "STRING"),
        )
        return [x], {"to": getattr(TensorProto, to)}

    def ConcatFromSequence(self):
        new_axis = self.pick(0, 1)
        axis = int(self.position(-2 - new_axis, 1 + new_axis))
        return [self.sequence()], {"axis": axis, "new_axis": new_axis}

    def SequenceAt(self):
        return [self.sequence(), self.position(-3, 2)], {}

    def SequenceErase(self):
        return [self.sequence(), self.pick(None, self.position(-3, 2))], {}

    def SequenceInsert(self):
        items = self.sequence()
        return [items[:2], items[2], self.pick(None, self.position(-2, 2))], {}

    def SequenceLength(self):
        return [self.sequence()], {}

    def SequenceConstruct(self):
        return self.sequence(), {}

    def SplitToSequence(self):
        split = self.pick(None, np.array(3), np.array(9), np.array([4]), np.array([1, 0, 3]))
        keepdims = self.pick(0, 1) if split is None else None
        return [self.numbers((4, 4)), split], {"axis": self.pick(0, 1, -1), "keepdims": keepdims}

    def StringConcat(self):
        return [self.texts((), (3,), (2, 3)), self.texts((), (3,), (2, 1))], {}

    def StringSplit(self):
        self.outputs = 2
        return [self.texts()], {
            "delimiter": self.pick(None, "", ",", " ", "a,"),
            "maxsplit": self.pick(None, 1, 2),
        }

    def StringNormalizer(self):
        return [self.texts((1,), (5,), (1, 4))], {
            "case_change_action": self.pick("NONE", "LOWER", "UPPER"),
            "is_case_sensitive": self.pick(0, 1),
            "stopwords": self.pick(None, ["the", "A"], ["The cat", "a"]),
            "locale": "C.UTF-8",
        }

    def RegexFullMatch(self):
        return [self.texts()], {"pattern": self.pick("a", r"\w+", ".*a.*", r"[a-z,]+$", r"\d\.\d")}

    def TfIdfVectorizer(self):
        x = self.random.integers(0, 3, self.pick((7,), (1,), (2, 6)))
        pool = [0, 2, 0, 1, 1, 1, 2, 0, 0, 1, 2]
        is_text, shortest = self.pick(True, False), self.pick(1, 2, 3)
        return [x.astype(str).astype(object) if is_text else x], {
            **({"pool_strings": list(map(str, pool))} if is_text else {"pool_int64s": pool}),
            "ngram_counts": [0, 2, 8],
            "ngram_indexes": self.pick(list(range(6)), self.random.permutation(6).tolist()),
            "min_gram_length": shortest,
            "max_gram_length": self.pick(*range(shortest, 4)),
            "max_skip_count": self.pick(0, 1, 2),
            "mode": self.pick("TF", "IDF", "TFIDF"),
            "weights": self.pick(None, self.random.random(6).tolist()),
        }

    def Unique(self):
        x, self.outputs = (
            self.pick(
                self.texts((5,), (2, 3)),
                self.numbers((5, 2), "i8"),
                self.numbers((0,)),
                self.numbers(()),
            ),
            self.pick(1, 2, 3, 4),
        )
        return [x], {"sorted": self.pick(0, 1), "axis": self.pick(None, 0, -1) if x.ndim else None}

    def Compress(self):
        x = self.pick(self.texts((2, 3)), self.numbers((2, 3)), self.numbers((0, 3)))
        return [x, self.numbers(self.pick(0, 2, 3, 8), "i8") > 0], {"axis": self.pick(None, 0, -1)}

    def Einsum(self):
        equation, *shapes = self.pick(
            ("...j,...j->...", (2, 1, 3), (1, 4, 3)),
            ("i , i", (3,), (3,)),
            ("ij,jk->ik", (2, 0), (0, 3)),
            ("ba", (2, 3)),
            (",i->i", (), (3,)),
            ("ij,ij->ij", (2, 1), (2, 3)),
        )
        dtype = self.pick("f4", "i8", "f8")
        return [self.numbers(s, dtype) for s in shapes], {"equation": equation}

    def STFT(self):
        shape = self.pick((2, 20), (2, 20, 1), (2, 20, 2))
        window = self.pick(None, self.numbers(8))
        length = np.array(8) if window is None else self.pick(None, np.array(8))
        return [self.numbers(shape), np.array(self.pick(3, 8, 30)), window, length], {
            "onesided": self.pick(0, 1) if shape[-1] != 2 else 0
        }

    def Attention(self):
        self.opset, self.outputs = 23, 4
        heads = self.pick(2, 4)
        mask = self.pick(None, self.numbers((3, 6)), self.numbers((2, 1, 3, 6)) > -1)
        shapes = [(2, heads, 3, 4), (2, 2, 4, 4), (2, 2, 4, 5), (2, 2, 2, 4), (2, 2, 2, 5)]
        q, k, v, *past = map(self.numbers, shapes)
        return [q, k, v, mask, *past], {
            "softcap": self.pick(None, 2.0),
            "is_causal": self.pick(0, 1),
            "scale": self.pick(None, 0.3),
            "qk_matmul_output_mode": self.pick(0, 1, 3),
        }


def random_layer(op, seed):
    draw = Draw(op, seed)
    inputs, attributes = getattr(draw, op)()
    return one_layer(op, inputs, attributes, draw.outputs, opset=draw.opset)


@pytest.mark.parametrize("op", [name for name in vars(Draw) if name[0].isupper()])
@pytest.mark.parametrize("seeds", [range(12), pytest.param(range(12, 120), marks=pytest.mark.slow)])
def test_random_layers_agree_with_onnxruntime(op, seeds):
    for seed in seeds:
        assert_agrees(*random_layer(op, seed))
