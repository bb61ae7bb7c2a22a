"""The post-processing of SSD detectors: decoding boxes, and suppressing those that overlap."""

from typing import Any

import numpy as np

from ..tflite.reading import damaged
from .builder import NoOnnxFormError, Value
from .operator import Operator, converts

DETECTION = "TFLite_Detection_PostProcess"


@converts(DETECTION)
def _detect(op: Operator) -> None:
    """The outputs are boxes, classes and scores, padded with zeros, and how many are real."""
    build, options = op.build, op.custom_options() or {}
    most, classes = op.positive(int(options["max_detections"]), int(options["num_classes"]))
    if options["max_classes_per_detection"] != 1:
        raise NoOnnxFormError("it reports several classes for a box")
    if most > 1 << 20:
        raise damaged(f"its {op} asks for {most:,} detections")
    boxes = _decode_boxes(op, options)
    scores = build("Slice", op.real(1), [-classes], [2**31], [2])  # without the background
    # ONNX keeps the scores above the threshold, and LiteRT also those that equal it.
    threshold = np.nextafter(np.float32(options["nms_score_threshold"]), np.float32(-np.inf))
    limits = np.array([options["nms_iou_threshold"]], np.float32), np.array([threshold])

    if options.get("use_regular_nms"):
        by_class = build("Transpose", scores, perm=[0, 2, 1])
        for_each = [int(options.get("detections_per_class", 100))]
        kept = build("NonMaxSuppression", boxes, by_class, for_each, *limits)
        count = build("Min", build.size(kept, 0), most)
        kept_scores, order = build.several("TopK", 2, build("GatherND", by_class, kept), count)
        kept = build("Gather", kept, order)
        kept_classes, kept_boxes = (build("Gather", kept, np.int64(n), axis=1) for n in (1, 2))
    else:  # each box competes with the score of its best class
        best = build("Reshape", build.reduce("ReduceMax", scores, [2], keepdims=False), [-1])
        kept = build("NonMaxSuppression", boxes, build("Unsqueeze", best, [0, 1]), [most], *limits)
        count, kept_boxes = build.size(kept, 0), build("Gather", kept, np.int64(2), axis=1)
        best_class = build("Reshape", build("ArgMax", scores, axis=2), [-1])
        kept_classes, kept_scores = (
            build("Gather", each, kept_boxes) for each in (best_class, best)
        )

    corners = build("Gather", build("Reshape", boxes, [-1, 4]), kept_boxes)
    for position, found in enumerate([corners, build.cast(kept_classes, np.float32), kept_scores]):
        shape = [most, 4][: found.rank]
        padded = build("Concat", found, np.zeros(shape, np.float32), axis=0)
        padded = build("Reshape", build("Slice", padded, [0], [most], [0]), [1, *shape])
        op.store(padded, position=position)
    op.store(build.cast(count, np.float32), position=3)


def _decode_boxes(op: Operator, options: dict[str, Any]) -> Value:
    """Return corners, from offsets against anchors that are given by their centres and sizes."""
    build = op.build
    scales = np.array([options[f"{name}_scale"] for name in "yxhw"], np.float32)
    offsets = build("Div", build("Slice", op.real(0), [0], [4], [2]), scales)
    shift, growth = build.split(offsets, 2, axis=2)
    anchor_centre, anchor_size = build.split(op.real(2), 2, axis=1)
    centre = build("Add", build("Mul", shift, anchor_size), anchor_centre)
    half = build("Mul", build("Mul", build("Exp", growth), 0.5), anchor_size)
    return build("Concat", build("Sub", centre, half), build("Add", centre, half), axis=2)
