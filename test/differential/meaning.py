"""What an expression means, in NumPy, from the rules in docs/language.md and low-precision.md.

Python parses the text, so not even the precedence comes from the compiler. Every operation but
the activations is exact or correctly rounded, and has one right answer. An activation takes the
bits of that function compiled alone, once they are found within the promised bound of SciPy's
double precision at these very inputs. So no error has to be carried through what follows it.
"""

import ast
import operator

import numpy as np

import support
from harness import layers, windows
from harness.programs import activation, power
from support import DTYPES
from support.activations import ACTIVATIONS, assert_accurate, assert_accurate_power


def _is_number(x):
    """A literal with no point or exponent stays a Python int, until it meets something."""
    return type(x) is int


def _is_integer(x):
    return x.dtype.kind in "iu"


def _common_type(values, otherwise=np.float32):
    arrays = [x for x in values if not _is_number(x)]
    if not arrays:
        return otherwise
    if not all(map(_is_integer, arrays)):
        return np.float32
    return np.int64 if any(x.dtype == np.int64 for x in arrays) else np.int32


def _convert(values, dtype):
    return [np.asarray(x).astype(dtype) for x in values]


def _of_any_type(function):
    return lambda *values: function(*_convert(values, _common_type(values)))


def _of_floats(function):
    return lambda *values: function(*_convert(values, np.float32))


def _comparison(test):
    return _of_any_type(lambda x, y: test(x, y).astype(x.dtype))


def _arithmetic(function):
    def apply(*values):
        is_exact = all(_is_number(x) or type(x) is tuple for x in values)
        return function(*values) if is_exact else _of_any_type(function)(*values)

    return apply


def _maximum(x, y):
    return np.maximum(x, y) if _is_integer(x) else support.maximum(x, y)


def _minimum(x, y):
    return np.minimum(x, y) if _is_integer(x) else -support.maximum(-x, -y)


def _ignoring_nan(extremum):
    return lambda x, y: np.where(np.isnan(x), y, np.where(np.isnan(y), x, extremum(x, y)))


def _clip(x, low, high):
    return _minimum(_maximum(x, x.dtype.type(low)), x.dtype.type(high))


def _where(condition, x, y):
    dtype = _common_type([x, y], otherwise=_common_type([condition]))
    return np.where(np.asarray(condition) != 0, *_convert([x, y], dtype))


def _activation(name):
    def apply(x):
        result = activation(name, x)
        assert_accurate(name, x.ravel(), result.ravel())
        return result

    return apply


def _rounded_to_odd(integers):
    """An f32 from which a narrower float is rounded as if from the integer itself."""
    nearest = integers.astype(np.float32)
    error = integers.astype(np.longdouble) - nearest
    other = np.nextafter(nearest, np.copysign(np.inf, error).astype(np.float32))
    return np.where((error == 0) | (nearest.view(np.uint32) % 2 == 1), nearest, other)


def _cast(kind):
    def apply(x):
        x = np.asarray(x)
        if "f" not in kind:
            return support.saturate(x, kind)
        if _is_integer(x) and kind != "f32":
            x = _rounded_to_odd(x)
        return x.astype(np.float32).astype(DTYPES[kind])

    return apply


def _multiply(a, b):
    if _common_type([a, b]) is np.float32:
        return support.chain(a, b)
    if _common_type([a, b]) is np.int64:
        return a.astype(np.int64) @ b.astype(np.int64)
    return support.wrapping_product(a, b)


def _quantized_product(x, *weights):
    if x.ndim == 1:
        return support.quantized_product(x[None], *weights)[..., 0, :]
    return support.quantized_product(x, *weights)


def _power(x, exponent):
    if _is_integer(x) and _is_number(exponent) and exponent >= 0:
        return x.astype(_common_type([x])) ** exponent
    x = np.asarray(x).astype(np.float32)
    if exponent == 0.5:
        return np.sqrt(x)
    result = power(x, exponent)
    assert_accurate_power(x.ravel(), exponent, result.ravel())
    return result


def _reduction(of_floats, of_integers):
    def apply(x, **options):
        x = np.asarray(x).astype(_common_type([x]))
        return np.asarray((of_integers if _is_integer(x) else of_floats)(x, **options))

    return apply


def _layer(function):
    def apply(*values, **options):
        def convert(x):
            return x.astype(np.float32) if isinstance(x, np.ndarray | np.generic) else x

        return function(*map(convert, values), **{key: convert(x) for key, x in options.items()})

    return apply


def _concat(pieces, axis):
    are_alike = len({piece.dtype for piece in pieces}) == 1
    return np.concatenate(pieces if are_alike else _convert(pieces, _common_type(pieces)), axis)


def _to_whole(function):
    return _of_any_type(lambda x: x if _is_integer(x) else function(x))


FUNCTIONS = {
    "relu": _of_any_type(lambda x: np.where(x > 0, x, x.dtype.type(0))),
    "maximum": _of_any_type(_maximum),
    "minimum": _of_any_type(_minimum),
    "fmax": _of_any_type(_ignoring_nan(_maximum)),
    "fmin": _of_any_type(_ignoring_nan(_minimum)),
    "clip": _of_any_type(_clip),
    "abs": _of_any_type(np.abs),
    "round": _to_whole(np.rint),
    "floor": _to_whole(np.floor),
    "ceil": _to_whole(np.ceil),
    "rsqrt": _of_floats(lambda x: 1 / np.sqrt(x)),
    "sum": _reduction(layers.total, np.sum),
    "mean": _layer(layers.mean),
    "max": _reduction(layers.greatest, np.max),
    "min": _reduction(layers.least, np.min),
    "argmax": _reduction(np.argmax, np.argmax),
    "argmin": _reduction(np.argmin, np.argmin),
    **{
        name: _layer(getattr(layers, name))
        for name in ("softmax", "log_softmax", "layer_norm", "rms_norm", "attention")
    },
    **windows.FUNCTIONS,
    "concat": _concat,
    "concatenate": _concat,
    **{
        name: getattr(np, name)
        for name in ("reshape", "transpose", "swapaxes", "broadcast_to", "arange")
    },
    "where": _where,
    "sqrt": _of_floats(np.sqrt),
    "leaky_relu": _of_floats(lambda x, slope: np.where(x > 0, x, x * slope)),
    "hardswish": _of_floats(lambda x: x * _clip(x + 3, 0, 6) / 6),
    "dequant": support.dequant,
    **{name: _of_floats(_activation(name)) for name in ACTIVATIONS},
    **{kind: _cast(kind) for kind in DTYPES},
}

_OPERATORS = {
    ast.Add: _arithmetic(operator.add),
    ast.Sub: _arithmetic(operator.sub),
    ast.Mult: _arithmetic(operator.mul),
    ast.USub: _arithmetic(operator.neg),
    ast.Div: _of_floats(operator.truediv),
    ast.Pow: _power,
    ast.MatMult: _multiply,
    ast.Lt: _comparison(operator.lt),
    ast.LtE: _comparison(operator.le),
    ast.Gt: _comparison(operator.gt),
    ast.GtE: _comparison(operator.ge),
    ast.Eq: _comparison(operator.eq),
    ast.NotEq: _comparison(operator.ne),
}


def checked_indices(source):
    """The names that index a gather whose elements the results depend on. No other is checked."""

    def uses_in(node, as_index):
        match node:
            case ast.Attribute(_, "shape") | ast.BinOp(_, ast.Pow(), ast.Constant(0)):
                return set()
            case ast.Name(name):
                return {(name, as_index)}
            case ast.Subscript(array, index):
                return uses_in(array, as_index) | uses_in(index, True)
        return set().union(*(uses_in(child, as_index) for child in ast.iter_child_nodes(node)))

    *assignments, last = ast.parse(source).body
    uses = uses_in(last, False)
    for assignment in reversed(assignments):
        for as_index in False, True:
            if (assignment.targets[0].id, as_index) in uses:
                uses |= uses_in(assignment.value, as_index)
    return {name for name, as_index in uses if as_index}


def evaluate(source, operands):
    """The list of the results of `source`."""
    names = {"inf": np.float32("inf"), "nan": np.float32("nan"), **operands}

    def value(node):
        match node:
            case ast.Constant(number):
                return np.float32(number) if type(number) is float else number
            case ast.Tuple(items):
                return tuple(map(value, items))
            case ast.Slice(start, stop, step):
                return slice(*(part and value(part) for part in (start, stop, step)))
            case ast.Subscript(array, index):
                return value(array)[value(index)]
            case ast.Attribute(array, "shape"):
                return value(array).shape
            case ast.Name(name):
                return names[name]
            case ast.Attribute(array):
                array = value(array)
                return array if array.ndim < 2 else array.swapaxes(-1, -2)
            case ast.UnaryOp(op, x):
                return _OPERATORS[type(op)](value(x))
            case ast.BinOp(ast.Call(ast.Name("quantize"), [x]), _, ast.Call(_, weights)):
                return _quantized_product(value(x), *map(value, weights))
            case ast.BinOp(x, op, y) | ast.Compare(x, [op], [y]):
                return _OPERATORS[type(op)](value(x), value(y))
            case ast.Call(ast.Name(name), arguments, keywords):
                options = {each.arg: value(each.value) for each in keywords}
                return FUNCTIONS[name](*map(value, arguments), **options)
        raise ValueError(ast.unparse(node))

    *assignments, last = ast.parse(source).body
    with np.errstate(all="ignore"):
        for assignment in assignments:
            names[assignment.targets[0].id] = value(assignment.value)
        results = last.value.elts if isinstance(last.value, ast.Tuple) else [last.value]
        return [np.asarray(value(result)) for result in results]
