"""Draws an expression and the shapes and types of its operands. Sizes are still names here."""

import ast
import itertools
import re
from dataclasses import dataclass, field

from support import DTYPES
from support.activations import ACTIVATIONS

FLOATS = ["f32", "f16", "bf16"]
BYTES = ["i8", "u8"]
# With these, the harness has room for every parameter.
MOST_SIDE_OPERANDS = 6

# `{}` is an argument. The value that is being built on takes the place of any one of them.
UNARY = ["-{}", "relu({})", "abs({})", "round({})", "hardswish({})", "sqrt({})"]
UNARY += ["floor({})", "ceil({})", "rsqrt({})"]
COMPARISONS = [f"{{}} {symbol} {{}}" for symbol in ("<", "<=", ">", ">=", "==", "!=")]
EXTREMA = [f"{name}({{}}, {{}})" for name in ("fmax", "fmin", "maximum", "minimum")]
CASTS = (*(f"{kind}({{}})" for kind in DTYPES), "i8({} * 40)", "u8({} * 40 + 128)")
STEPS = {
    ("{} + {}", "{} - {}", "{} * {}"): 34,
    ("{} / {}",): 5,
    tuple(UNARY): 15,
    tuple(f"{name}({{}})" for name in ACTIVATIONS): 14,
    tuple(EXTREMA): 9,
    ("clip({}, {}, {})", "leaky_relu({}, {})", "where({}, {}, {})"): 7,
    tuple(f"where({test}, {{}}, {{}})" for test in COMPARISONS): 5,
    tuple(f"({test}) * {{}}" for test in COMPARISONS): 3,
    tuple(COMPARISONS): 1,
    CASTS: 7,
}
# These keep little of their arguments, and so would hide a wrong sum.
FORGETFUL = re.compile(r"[<>=]|^(where|round|floor|ceil|clip|[iu]\d+)\(")
LITERALS = {
    ("0", "1", "2", "3", "-1", "6", "127", "-128", "255", "(3 - 5)"): 45,
    ("0.5", "-0.25", "1.0", "-1.0", "2.0", "0.1", "0.0", "-0.0", "1e-3", "(1 / 3)"): 45,
    ("inf", "-inf", "nan", "1e30", "1e-40", "65520.0", "16777217", "2147483647", "-2147483648"): 10,
}


@dataclass(frozen=True)
class Term:
    """`shape` has numbers, the names of sizes, and formulas of those in brackets."""

    text: str
    shape: tuple


@dataclass(frozen=True)
class Operand:
    shape: tuple
    kind: str
    # "left" or "weights" of a product, its "zero" point or "scales", a "side" of an epilogue, any
    # "array", an "index", or a "mask" of scores.
    role: str
    # The size that it is summed over, so that its values can keep the sums near 1. For an index,
    # the length of its table.
    depth: str | None = None


@dataclass
class Expression:
    source: str = ""
    operands: dict = field(default_factory=dict)
    results: list = field(default_factory=list)
    # The extents of each product, whose work is theirs multiplied.
    products: list = field(default_factory=list)
    # For each size, the parts that it plays: "batch", "rows", "depth", "columns" or "groups".
    parts: dict = field(default_factory=dict)
    # For each count of groups, the depth that it must divide.
    groups: dict = field(default_factory=dict)
    # Pairs of a size or a formula, and the least value that it may have.
    needs: list = field(default_factory=list)
    # The shapes of the arrays between the operands and the results, where these may be larger.
    between: list = field(default_factory=list)
    features: set = field(default_factory=set)

    @property
    def sums_only_operands(self):
        """Then small integers give the same sums in any order."""
        return not self.features & {"chain", "prologue", "dequant", "arrays"}

    @property
    def must_be_finite(self):
        """Keys that a mask hides from a softmax may be skipped, whatever they hold."""
        return len(self.products) > 1 and bool(self.features & {"attention", "softmax"})


def broadcast(*shapes):
    columns = itertools.zip_longest(*(reversed(shape) for shape in shapes), fillvalue=1)
    return tuple(next((size for size in sizes if size != 1), 1) for sizes in columns)[::-1]


def fits(shape, target):
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size in (1, other) for size, other in pairs)


def swapped(shape):
    return (*shape[:-2], shape[-1], shape[-2])


class Writer:
    def __init__(self, draw):
        self.draw, self.expression = draw, Expression()
        self.note = self.expression.features.add
        self.statements, self.named = [], []
        self.batch = draw.weighted({(): 76, ("B",): 19, ("A", "B"): 5})
        self.family = draw.weighted({"f32": 44, "halves": 15, "bytes": 20, "dequant": 14, "any": 7})

    def operand(self, shape, kind, role, depth=None):
        name = f"{role[0]}{len(self.expression.operands)}"
        self.expression.operands[name] = Operand(shape, kind, role, depth)
        return Term(name, shape)

    def stored(self, shape, transposed, *details):
        """An operand that is read with `shape`."""
        if not transposed or len(shape) < 2:
            return self.operand(shape, *details)
        return self.transpose(self.operand(swapped(shape), *details))

    def transpose(self, term):
        suffix = "T" if len(term.shape) == 2 and self.draw.chance(0.8) else "mT"
        return Term(f"({term.text}).{suffix}", swapped(term.shape))

    def apply(self, form, *terms):
        text = form.format(*(f"({term.text})" for term in terms))
        return Term(text, broadcast(*(term.shape for term in terms)))

    def name(self, term):
        variable = Term(f"t{len(self.named)}", term.shape)
        self.statements.append(f"{variable.text} = {term.text}")
        self.named.append(variable)
        return variable

    def thinned(self, shape):
        """A shape that broadcasts to `shape`."""
        kept = shape[self.draw.randint(0, len(shape)) :]
        return tuple(size if self.draw.chance(0.75) else 1 for size in kept)

    def side(self, shape):
        """Something that an epilogue of `shape` can read."""
        draw, operands = self.draw, self.expression.operands
        known = [term for term in self.named if fits(term.shape, shape)] * 2 + [
            Term(name, operand.shape)
            for name, operand in operands.items()
            if fits(operand.shape, shape) and operand.kind != "i4" and operand.role != "mask"
        ]
        has_room = sum(each.role == "side" for each in operands.values()) < MOST_SIDE_OPERANDS
        source = draw.weighted(
            {"literal": 22, "known": 22 * bool(known), "new": 50 * has_room, "computed": 8}
        )
        if source == "literal":
            return Term(draw.choice(draw.weighted(LITERALS)), ())
        if source == "known":
            return draw.choice(known)
        if source == "computed":
            return self.step(self.side(shape), shape)
        own = draw.choice([shape, shape[-1:], self.thinned(shape), self.thinned(shape)])
        kinds = {"f32": 12, "f16": 1, "bf16": 1, "i32": 1, "i8": 1, "u8": 1}
        kinds |= {"halves": {"f16": 6, "bf16": 6}, "bytes": {"i32": 8}}.get(self.family, {})
        return self.stored(own, draw.chance(0.12), draw.weighted(kinds), "side")

    def form(self):
        return self.draw.choice(self.draw.weighted(STEPS))

    def step(self, value, shape, form=None):
        form = form or self.form()
        # Half of the results would be NaN, which hides whatever went before.
        if form in ("sqrt({})", "rsqrt({})", "log({})", "log1p({})") and self.draw.chance(0.7):
            value = self.apply("abs({})", value)
        arguments = [self.side(shape) for _ in range(form.count("{}") - 1)]
        place = self.draw.randint(0, len(arguments)) if self.draw.chance(0.5) else 0
        arguments.insert(place, value)
        return self.apply(form, *arguments)

    def epilogue(self, value, steps):
        for _ in range(steps):
            form = self.form()
            is_kept = FORGETFUL.search(form) and self.draw.chance(0.6)
            before = self.name(value) if is_kept or self.draw.chance(0.2) else value
            value = self.step(before, before.shape, form)
            if is_kept:
                value = self.apply("{} + {}", value, before)
        return value

    def short_epilogue(self, value):
        return self.epilogue(value, self.draw.randint(0, 2))

    def matrix_kind(self, is_left):
        kinds = {
            "f32": ["f32"],
            "halves": ["f16", "f16", "bf16", "bf16", "f32"],
            "bytes": BYTES,
            "dequant": ["f32", *FLOATS],
            "any": [*FLOATS, *BYTES, "i32"],
        }[self.family]
        lefts = [each.kind for each in self.expression.operands.values() if each.role == "left"]
        # Some instructions need two of one type.
        if self.family == "halves" and lefts and not is_left and self.draw.chance(0.6):
            return lefts[-1]
        return self.draw.choice(kinds)

    def less_zero_point(self, matrix, *shapes):
        if self.family != "bytes" or self.draw.chance(0.5):
            return matrix
        self.note("zero point")
        if self.draw.chance(0.25):
            zero = Term(self.draw.choice(["128", "3", "-7", "1000"]), ())
        else:
            zero = self.operand(self.draw.choice(shapes), self.draw.choice([*BYTES, "i32"]), "zero")
        return self.apply("{} - {}", matrix, zero)

    def left(self, depth, is_vector=False):
        shape = (depth,) if is_vector else (*self.batch, "M", depth)
        if self.batch and not is_vector and self.draw.chance(0.2):
            shape = (*self.thinned(self.batch), "M", depth)
        transposed = not is_vector and self.draw.chance(0.12)
        if transposed:
            self.note("left transposed")
        matrix = self.stored(shape, transposed, self.matrix_kind(True), "left")
        if self.draw.chance(0.05):
            self.note("prologue")
            return self.step(matrix, shape)
        return self.less_zero_point(matrix, (), (*shape[:-1], 1))

    def weights(self, depth, columns, batch, transposed):
        """`columns` is None for a vector."""
        draw = self.draw
        shape = (*batch, depth, columns) if columns else (depth,)
        if transposed and columns:
            self.note("weights transposed")
        if self.family == "dequant" and columns:
            return self.dequantized(shape, transposed)
        kind = self.matrix_kind(False)
        meets_floats = self.family == "halves" and self.expression.sums_only_operands
        if meets_floats and columns and draw.chance(0.1):
            kind = "i4"
        matrix = self.stored(shape, transposed, kind, "weights", depth)
        if kind != "i4" and draw.chance(0.03):
            self.note("prologue")
            return self.step(matrix, shape)
        return self.less_zero_point(matrix, (), *([(columns,), (1, columns)] if columns else []))

    def dequantized(self, shape, transposed):
        *batch, depth, columns = shape
        self.note("dequant")
        matrix = self.stored(shape, transposed, self.draw.choice(["i8", "i4"]), "weights", depth)
        groups = self.draw.weighted({f"G{depth}": 6, f"F{depth}": 1, 1: 1, None: 2 * (not batch)})
        if isinstance(groups, str):
            self.expression.groups[groups] = depth
            self.plays("groups", groups)
        scales_shape = (*batch, groups, columns) if groups else (columns,)
        kind = self.draw.choice(["f32", *FLOATS])
        scales = self.stored(scales_shape, transposed, kind, "scales", depth)
        return Term(f"dequant({matrix.text}, {scales.text})", shape)

    def plays(self, part, *sizes):
        for size in sizes:
            if isinstance(size, str) and not size.startswith("("):
                self.expression.parts.setdefault(size, []).append(part)

    @property
    def quantizes(self):
        """For about half of the products, without a draw that would change all that follows."""
        return len(self.expression.operands) % 2 == len(self.batch) % 2

    def multiply(self, left, right):
        batch = broadcast(left.shape[:-2], right.shape[:-2])
        rows, columns = left.shape[-2:-1], right.shape[-2:][1:]
        self.plays("batch", *batch)
        self.plays("rows", *rows)
        self.plays("columns", *columns)
        self.plays("depth", left.shape[-1])
        self.expression.products.append((*batch, *rows, *columns, left.shape[-1]))
        if batch:
            self.note("batch")
        if not (rows and columns):
            self.note("vector")
        function = "quantize" if right.text.startswith("dequant(") and self.quantizes else ""
        product = Term(f"{function}({left.text}) @ ({right.text})", (*batch, *rows, *columns))
        # Sums of bytes would saturate every activation.
        if self.family == "bytes" and self.draw.chance(0.5):
            return self.apply("{} * 1e-4", product)
        return product

    def weights_layout(self):
        batch = self.draw.choice([(), self.batch, self.thinned(self.batch)])
        return batch, self.draw.chance(0.3)

    def layer(self, left, columns):
        batch, transposed = self.weights_layout()
        # After a vector, the last size of a batch has become the rows.
        if not fits(batch, broadcast(left.shape[:-2], batch)):
            batch = ()
        return self.multiply(left, self.weights(left.shape[-1], columns, batch, transposed))

    def join(self, *terms):
        forms = ["{} * {}", "{} * {}", "{} + {}", "{} - {}", *EXTREMA[1:3]]
        value, *others = map(self.short_epilogue, terms)
        for other in others:
            value = self.apply(self.draw.choice(forms), value, other)
        return value

    def single(self):
        columns = self.draw.weighted({"N": 86, "K": 5, 1: 2, None: 7})
        return self.layer(self.left("K", self.draw.chance(0.07)), columns)

    def gated(self):
        left, layout = self.left("K", self.draw.chance(0.07)), self.weights_layout()
        left = self.name(left) if self.draw.chance(0.3) else left
        layouts = [layout, layout if self.draw.chance(0.85) else self.weights_layout()]
        layouts += [layout] * self.draw.chance(0.08)
        return self.join(*(self.multiply(left, self.weights("K", "N", *each)) for each in layouts))

    def two_products(self):
        return self.join(*(self.layer(self.left(depth), "N") for depth in "KH"))

    def chain(self):
        value = self.left("K", self.draw.chance(0.07))
        for columns in ["H", "J"][: 1 + self.draw.chance(0.12)]:
            value = self.short_epilogue(self.layer(value, columns))
            if self.family != "f32" and self.draw.chance(0.8):
                kind = self.matrix_kind(True)
                value = self.apply(f"{kind}({{}}{' * 40' * (kind in BYTES)})", value)
            value = self.name(value) if self.draw.chance(0.5) else value
        if len(value.shape) > 1 and self.draw.chance(0.15):
            self.note("computed weights")
            kind = self.matrix_kind(True)
            return self.multiply(self.operand(("N", value.shape[-2]), kind, "left"), value)
        return self.layer(value, self.draw.weighted({"N": 70, "K": 20, None: 10}))

    def shared_matrix(self):
        """One operand in two places, which may want it packed in two ways."""
        matrix = self.operand(("K", "N"), self.matrix_kind(False), "weights", "K")
        if self.draw.chance(0.3):
            return self.multiply(self.transpose(matrix), matrix)
        first = self.multiply(self.left("K"), matrix)
        if self.draw.chance(0.4):
            return self.join(first, self.multiply(self.left("K"), matrix))
        self.note("chain")
        return self.multiply(self.short_epilogue(first), self.transpose(matrix))

    def unfusable_consumer(self):
        value = self.short_epilogue(self.layer(self.left("K"), "N"))
        value = self.name(value) if self.draw.chance(0.4) else value
        if self.draw.chance(0.6) or len(value.shape) > 3:
            return self.transpose(value)
        self.plays("batch", "C")
        wider = self.operand(
            ("C", *self.draw.choice([value.shape, (1,) * len(value.shape)])), "f32", "side"
        )
        return self.apply("{} + {}", value, wider)

    def no_product(self):
        shape = (*self.batch, "M", "N")[self.draw.randint(0, len(self.batch) + 1) :]
        for size in shape:
            self.plays({"M": "rows", "N": "columns"}.get(size, "batch"), size)
        return self.step(self.operand(shape, self.matrix_kind(True), "side"), shape)

    def write(self):
        draw = self.draw
        form = draw.weighted(
            {
                self.single: 55,
                self.gated: 13,
                self.chain: 11,
                self.two_products: 3,
                self.shared_matrix: 4,
                self.unfusable_consumer: 8,
                self.no_product: 6,
            }
        )
        self.note(form.__name__.replace("_", " "))
        steps = draw.weighted({0: 8, 1: 20, 2: 25, 3: 20, 4: 12, 6: 11, 10: 4})
        value = self.epilogue(form(), steps)
        if draw.chance(0.06 if self.family == "f32" else 0.35):
            value = self.apply(draw.choice(CASTS), value)
        results = [value]
        while self.named and len(results) < 3 and draw.chance(0.35):
            self.note("several results")
            results.append(self.epilogue(draw.choice(self.named), draw.randint(0, 1)))
        draw.shuffle(results)
        return self.finish(results)

    def finish(self, results):
        draw = self.draw
        self.statements.append(", ".join(result.text for result in results))
        # This drops the parentheses that Python's precedence makes needless.
        self.expression.source = "; ".join(ast.unparse(ast.parse(each)) for each in self.statements)
        self.expression.results = [result.shape for result in results]
        order = draw.sample(list(self.expression.operands), len(self.expression.operands))
        self.expression.operands = {name: self.expression.operands[name] for name in order}
        return self.expression
