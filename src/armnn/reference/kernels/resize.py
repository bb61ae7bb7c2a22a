"""`Resize` and the older `Upsample`, one axis after another."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from armnn.ir.graph import Array
from armnn.reference.kernels.common import Ints, Result, along, as_ints, is_integer, kernel, widened

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda position: np.ceil(position - 0.5),
    "round_prefer_ceil": lambda position: np.floor(position + 0.5),
}


@dataclass(frozen=True, slots=True)
class _AxisResize:
    """How one axis is resized."""

    axis: int
    size: int
    new_size: int
    scale: float
    start: float = 0.0
    end: float = 1.0

    def positions(self, transformation: str) -> Result:
        """Return where each new element lies among the old ones."""
        new = np.arange(self.new_size, dtype=np.float64)
        centres = (new + 0.5) / self.scale
        last, is_single = self.size - 1, self.new_size == 1
        match transformation:
            case "half_pixel":
                return centres - 0.5
            case "half_pixel_symmetric":
                return centres - 0.5 + (self.size - self.new_size / self.scale) / 2
            case "pytorch_half_pixel":
                return new if is_single else centres - 0.5
            case "tf_half_pixel_for_nn":
                return centres
            case "asymmetric":
                return new / self.scale
            case "align_corners":
                return new if is_single else new * last / (self.new_size - 1)
            case "tf_crop_and_resize":
                share = new + 0.5 if is_single else new / (self.new_size - 1)
                return (self.start * (1 - share) + self.end * share) * last
        raise ValueError(f"{transformation!r} is not a coordinate_transformation_mode")


@kernel("Upsample")
@kernel("Resize", before=11)
def upsample(x: Array, scales: Array | tuple[float, ...], mode: str) -> Result:
    y = x
    for stretch in _by_scales(x.shape, range(x.ndim), np.asarray(scales, np.float32)):
        if stretch.scale == 1:
            continue
        positions = stretch.positions("asymmetric")
        if mode == "nearest":
            y = _pick(y, stretch, positions, "ceil" if stretch.scale < 1 else "floor")
        else:
            y = _blend(y, stretch, *_distance_weights(stretch, positions, None, False, False))
    return _narrowed(y, x)


@kernel("Resize", since=11)
def resize(
    x: Array,
    roi: Array | None = None,
    scales: Array | None = None,
    sizes: Array | None = None,
    *,
    mode: str,
    nearest_mode: str,
    coordinate_transformation_mode: str,
    cubic_coeff_a: float,
    exclude_outside: int,
    extrapolation_value: float,
    antialias: int = 0,
    axes: Ints = (),
    keep_aspect_ratio_policy: str = "stretch",
) -> Result:
    chosen = axes or range(x.ndim)
    if sizes is not None and sizes.size:
        stretches = _by_sizes(x.shape, chosen, as_ints(sizes), keep_aspect_ratio_policy)
    elif scales is not None:
        stretches = _by_scales(x.shape, chosen, scales)
    else:
        raise ValueError("it has neither scales nor sizes")
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    if crops and roi is not None and roi.size:
        bounds = zip(stretches, *roi.reshape(2, -1).tolist(), strict=True)
        stretches = [replace(stretch, start=start, end=end) for stretch, start, end in bounds]
    cubic = {"nearest": None, "linear": None, "cubic": cubic_coeff_a}[mode]

    y, outside = x, np.zeros((), bool)
    for stretch in stretches:
        if (stretch.scale, stretch.start, stretch.end) == (1, 0, 1):
            continue
        positions = stretch.positions(coordinate_transformation_mode)
        if mode == "nearest":
            y = _pick(y, stretch, positions, nearest_mode)
        else:
            taps = _distance_weights(
                stretch, positions, cubic, bool(antialias), bool(exclude_outside)
            )
            y = _blend(y, stretch, *taps)
        if crops:
            is_outside = (positions < 0) | (positions.astype(np.float32) > stretch.size - 1)
            outside = outside | along(is_outside, stretch.axis, x.ndim)
    if outside.any():
        y = np.where(outside, np.array(extrapolation_value).astype(y.dtype), y)
    return _narrowed(y, x)


def _by_scales(shape: Ints, axes: Sequence[int], scales: Array) -> list[_AxisResize]:
    """The sizes are worked out in float32, like the scales, so that 10 * 0.7 is 7."""
    return [
        _AxisResize(axis, shape[axis], math.floor(shape[axis] * scale), float(scale))
        for axis, scale in zip(axes, scales, strict=True)
    ]


def _by_sizes(shape: Ints, axes: Sequence[int], sizes: Ints, policy: str) -> list[_AxisResize]:
    stretches = [
        _AxisResize(axis, shape[axis], size, size / shape[axis] if shape[axis] else 1)
        for axis, size in zip(axes, sizes, strict=True)
    ]
    if policy == "stretch":
        return stretches
    scale = {"not_larger": min, "not_smaller": max}[policy](s.scale for s in stretches)
    return [replace(s, new_size=math.floor(s.size * scale + 0.5), scale=scale) for s in stretches]


def _pick(x: Array, stretch: _AxisResize, positions: Array, rounding: str) -> Result:
    # A scale such as 0.6 is inexact in float32, which must not change how a position rounds.
    halves = np.rint(positions * 2) / 2
    snapped = np.where(np.abs(positions - halves) <= 1e-7 * (halves + 1), halves, positions)
    return x.take(_ROUNDINGS[rounding](snapped).astype(np.intp), stretch.axis, mode="clip")


def _distance_weights(
    stretch: _AxisResize,
    positions: Array,
    cubic: float | None,
    antialias: bool,
    exclude_outside: bool,
) -> tuple[Array, Array]:
    """Return the old elements around each position and their weights, both [tap, position]."""
    narrowing = min(stretch.scale, 1) if antialias and stretch.scale else 1
    reach = math.ceil((1 if cubic is None else 2) / narrowing)
    indices = np.floor(positions).astype(np.intp) + np.arange(1 - reach, 1 + reach)[:, None]
    weights = interpolation_weights(np.abs(indices - positions) * narrowing, cubic)
    if exclude_outside:
        weights[(indices < 0) | (indices >= stretch.size)] = 0
    return indices, weights / weights.sum(axis=0)


def interpolation_weights(distance: Array, cubic: float | None) -> Result:
    """Weigh elements by their distance: linearly, or by the cubic with this coefficient."""
    if cubic is None:
        return np.maximum(1 - distance, 0)
    near = ((cubic + 2) * distance - (cubic + 3)) * distance**2 + 1
    far = cubic * (distance - 1) * (distance - 2) ** 2
    return np.select([distance <= 1, distance < 2], [near, far])


def _blend(x: Array, stretch: _AxisResize, indices: Array, weights: Array) -> Result:
    x = x.astype(np.float64) if is_integer(x) else widened(x)
    return sum(
        x.take(tap, stretch.axis, mode="clip") * along(weight, stretch.axis, x.ndim)
        for tap, weight in zip(indices, weights.astype(x.dtype), strict=True)
    )


def _narrowed(y: Array, like: Array) -> Array:
    if is_integer(like) and not is_integer(y):
        limits = np.iinfo(like.dtype)
        y = np.clip(np.rint(y), limits.min, limits.max)
    return y.astype(like.dtype, copy=False)
