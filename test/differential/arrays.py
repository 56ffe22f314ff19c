"""Draws programs of whole arrays: reductions, layers, views and gathers, chained with products."""

from harness.program import evaluate

from .expressions import Term, Writer

MOST_AXES = 5
EXPONENTS = ["2", "2", "3", "0", "1", "-1", "-2", "8", "0.5", "-0.5", "1.5", "0.25", "-2.5", "9"]


def formula(text):
    (size,) = evaluate([f"({text})"], {})
    return size


def is_formula(size):
    return str(size).startswith("(")


def replaced(shape, axis, *sizes):
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


class ArrayWriter(Writer):
    def __init__(self, draw):
        super().__init__(draw)
        self.family = draw.weighted({"f32": 85, "halves": 10, "dequant": 5})
        self.spare_names = ["U", "W", "Y", "Z"]
        self.caches = []

    def operand(self, shape, kind, role, depth=None):
        """A type has no formulas, so the operand broadcasts along those."""
        shape = tuple(1 if is_formula(size) else size for size in shape)
        return super().operand(shape, kind, role, depth)

    def size(self, part, numbers):
        """A new run-time size, or one of `numbers`."""
        if not self.spare_names or self.draw.chance(0.4):
            return self.draw.choice(numbers)
        name = self.spare_names.pop()
        self.plays(part, name)
        return name

    def require(self, size, least):
        """False if `size` is a number below `least`."""
        if isinstance(size, int):
            return size >= least
        self.expression.needs.append((size, least))
        return True

    def axis_of(self, value, last=0.4):
        """An axis, and one of its two spellings."""
        rank = len(value.shape)
        axis = rank - 1 if self.draw.chance(last) else self.draw.randrange(rank)
        return axis, self.draw.choice([axis, axis - rank])

    def subscript(self, value, axis, text, *sizes):
        after = len(value.shape) - 1 - axis
        parts = [*[":"] * axis, text] if self.draw.chance(0.6) else ["...", text, *[":"] * after]
        return Term(f"({value.text})[{', '.join(parts)}]", replaced(value.shape, axis, *sizes))

    def kind(self):
        return self.draw.weighted(
            {"f32": 30, "f16": 2, "bf16": 2, "i64": 3, "i32": 2, "i8": 1, "u8": 1}
        )

    def index(self, shape, length):
        kind = self.draw.weighted({"i64": 6, "i32": 4, "i8": 1, "u8": 1})
        return self.operand(shape, kind, "index", length)

    # Each step returns a new value, or None if it does not suit `value`.

    def reduce(self, value):
        draw, rank = self.draw, len(value.shape)
        function = draw.weighted(
            {"sum": 8, "mean": 4, "max": 3, "min": 2, "argmax": 2, "argmin": 1}
        )
        axis, spelled = self.axis_of(value, 0.6)
        axes = [axis]
        if draw.chance(0.06):
            axes, spelled = list(range(rank)), None
        elif rank > 1 and "arg" not in function and draw.chance(0.15):
            axes = spelled = tuple(draw.sample(range(rank), 2))
        if function not in ("sum", "mean") and not all(
            self.require(value.shape[i], 1) for i in axes
        ):
            return None
        keeps = draw.chance(0.6)
        value = self.name(value) if keeps else value
        shape = tuple(
            1 if i in axes else size for i, size in enumerate(value.shape) if keeps or i not in axes
        )
        result = Term(f"{function}({value.text}, axis={spelled}, keepdims={keeps})", shape)
        if keeps and draw.chance(0.75):
            result = self.epilogue(result, draw.randint(0, 1))
            return self.apply(draw.choice(["{} - {}", "{} * {}", "{} / {}"]), value, result)
        return result

    def softmax(self, value):
        self.note("softmax")
        function = self.draw.choice(["softmax", "softmax", "log_softmax"])
        axis = "" if self.draw.chance(0.7) else f", axis={self.axis_of(value)[1]}"
        return Term(f"{function}({value.text}{axis})", value.shape)

    def norm(self, value):
        function, count = self.draw.choice([("layer_norm", 2), ("rms_norm", 1)])
        arguments = [value.text]
        for _ in range(count):
            given = self.draw.chance(0.85)
            arguments.append(
                self.operand(value.shape[-1:], "f32", "side").text if given else "None"
            )
        arguments += ["eps=0.25"] * self.draw.chance(0.3)
        return Term(f"{function}({', '.join(arguments)})", value.shape)

    def power(self, value):
        exponent = self.draw.choice(EXPONENTS)
        return self.apply(f"{'abs' * ('.' in exponent)}({{}}) ** {exponent}", value)

    def slice(self, value):
        axis, _ = self.axis_of(value)
        size, n = value.shape[axis], self.draw.choice([1, 1, 2, 3, 8, 17])
        # The subscript, the least size at which no bound is clamped, and the sizes that are left.
        text, least, *sizes = self.draw.choice(
            [
                (f"{n}:", n, formula(f"{size}-{n}")),
                (f":-{n}", n, formula(f"{size}-{n}")),
                (f"1:-{n}", n + 1, formula(f"{size}-{n + 1}")),
                (f":{n}", n, n),
                (f"-{n}:", n, n),
                ("::2", 0, formula(f"({size}+1)//2")),
                ("1::2", 1, formula(f"{size}//2")),
                ("1::3", 1, formula(f"({size}+1)//3")),
                ("::-1", 0, size),
                ("::-2", 0, formula(f"({size}+1)//2")),
                (f"{n - 1}", n),
                (f"-{n}", n),
                ("None, :", 0, 1, size),
            ]
        )
        return self.subscript(value, axis, text, *sizes) if self.require(size, least) else None

    def gather(self, value):
        axis, _ = self.axis_of(value, 0.2)
        length = value.shape[axis]
        if not self.require(length, 1):
            return None
        shape = tuple(
            self.size(part, [1, 2, 5]) for part in ["batch", "rows"][self.draw.randint(0, 1) :]
        )
        if axis + 1 < len(value.shape) and self.draw.chance(0.2):
            if not self.require(value.shape[axis + 1], 1):
                return None
            indices = self.index(shape, length), self.index(shape[-1:], value.shape[axis + 1])
            parts = [*[":"] * axis, *(index.text for index in indices)]
            sizes = (*value.shape[:axis], *shape, *value.shape[axis + 2 :])
            return Term(f"({value.text})[{', '.join(parts)}]", sizes)
        return self.subscript(value, axis, self.index(shape, length).text, *shape)

    def joined(self, pieces, axis, spelled):
        size = formula("+".join(str(piece.shape[axis]) for piece in pieces))
        function = self.draw.choice(["concat", "concat", "concatenate"])
        text = f"{function}(({', '.join(piece.text for piece in pieces)}), axis={spelled})"
        return Term(text, replaced(pieces[0].shape, axis, size))

    def concat(self, value):
        draw = self.draw
        axis, spelled = self.axis_of(value)
        if any(map(is_formula, replaced(value.shape, axis))) or draw.chance(0.35):
            value = self.name(value)
            others = [self.epilogue(value, draw.randint(0, 1)) for _ in range(draw.randint(1, 2))]
            return self.joined(draw.sample([value, *others], 1 + len(others)), axis, spelled)
        shape = replaced(value.shape, axis, self.size("rows", [1, 3, 16]))
        other = self.operand(shape, self.kind(), "array")
        if draw.chance(0.3):
            return self.joined([value, other], axis, spelled)
        self.caches.append(self.name(self.joined([other, value], axis, spelled)))
        return self.caches[-1]

    def rotate(self, value):
        """As a rotary embedding does."""
        size = value.shape[-1]
        if not isinstance(size, int) or size % 2 or not size:
            return None
        x, half = self.name(value).text, size // 2
        turned = Term(f"concat((-f32({x}[..., {half}:]), {x}[..., :{half}]), axis=-1)", value.shape)
        angles = self.operand(value.shape[-2:], "f32", "side")
        return self.apply("{0} * cos({2}) + {1} * sin({2})", Term(x, value.shape), turned, angles)

    def reshape(self, value):
        axis, _ = self.axis_of(value)
        # A static 0 cannot be joined with a run-time size.
        if not all(self.require(size, 1) for size in value.shape):
            return None
        value, size = self.name(value), value.shape[axis]
        shape = list(value.shape)
        texts = [f"{value.text}.shape[{i}]" for i in range(len(shape))]
        factors = [n for n in (2, 3, 4, 8) if isinstance(size, int) and size % n == 0]
        if factors and self.draw.chance(0.7):
            factor = self.draw.choice(factors)
            shape[axis : axis + 1] = texts[axis : axis + 1] = factor, size // factor
        elif axis > 0:
            pair = slice(axis - 1, axis + 1)
            if self.draw.chance(0.2):
                shape[pair], texts[pair] = shape[pair][::-1], texts[pair][::-1]
            else:
                shape[pair] = [formula(f"{shape[axis - 1]}*{size}")]
                texts[pair] = [self.draw.choice(["-1", " * ".join(texts[pair])])]
        else:
            return None
        return Term(f"reshape({value.text}, ({', '.join(map(str, texts))},))", tuple(shape))

    def permute(self, value):
        rank = len(value.shape)
        order = self.draw.sample(range(rank), rank)
        text = f"transpose({value.text}, {tuple(order)})"
        if rank > 1 and self.draw.chance(0.3):
            i, j = order[:2]
            order = [{i: j, j: i}.get(axis, axis) for axis in range(rank)]
            text = f"swapaxes({value.text}, {i}, {j})"
        return Term(text, tuple(value.shape[axis] for axis in order))

    def repeat(self, value):
        value, times = self.name(value), self.draw.randint(2, 3)
        text = f"broadcast_to({value.text}, ({times},) + {value.text}.shape)"
        return Term(text, (times, *value.shape))

    def positions(self, value):
        value = self.name(value)
        columns = Term(f"arange({value.text}.shape[-1])", value.shape[-1:])
        if len(value.shape) < 2 or self.draw.chance(0.4):
            return self.apply("{} + {}", value, columns)
        rows = Term(f"arange({value.text}.shape[-2])[:, None]", (value.shape[-2], 1))
        return self.apply("where({} <= {}, {}, -7.0)", columns, rows, value)

    def product(self, value):
        depth = value.shape[-1]
        if is_formula(depth) or (self.family == "dequant" and isinstance(depth, int)):
            return None
        columns = self.size("columns", [8, 24, 32, 48, 96])
        weights = self.weights(depth, columns, (), self.draw.chance(0.3))
        return self.multiply(value, weights)

    def elementwise(self, value):
        return self.epilogue(value, self.draw.randint(1, 2))

    # The beginnings of programs.

    def array(self):
        shape = (*self.batch, "M", self.draw.choice(["N", "N", 6, 32, 40]))
        shape = shape[self.draw.chance(0.1) :]
        for size in shape:
            self.plays({"M": "rows", "N": "columns"}.get(size, "batch"), size)
        return self.operand(shape, self.kind(), "array")

    def embedding(self):
        length = self.size("rows", [1, 7, 300])
        self.require(length, 1)
        self.plays("batch", *self.batch)
        self.plays("rows", "M")
        table = self.operand((length, self.size("columns", [1, 16, 40])), self.kind(), "array")
        ids = self.index((*self.batch, "M"), length)
        self.expression.between.append(shape := (*ids.shape, table.shape[1]))
        return Term(f"{table.text}[{ids.text}]", shape)

    def residual_layer(self):
        value = self.layer(self.left("K"), self.draw.choice(["N", 48]))
        bias, residual = (
            self.operand(shape, "f32", "side") for shape in (value.shape[-1:], value.shape)
        )
        return self.norm(self.apply("{} + {} + {}", value, bias, residual))

    def heads(self, source, batch, count, rows, depth):
        """Given as they are, or split from a projection of `source`."""
        if not source:
            kind = "f32" if self.family == "f32" else self.draw.choice(["f16", "bf16", "f32"])
            return self.operand((*batch, count, rows, depth), kind, "array")
        weights = self.operand(("K", count * depth), "f32", "weights", "K")
        flat = self.name(self.multiply(source, weights)).text
        order = (*range(len(batch)), len(batch) + 1, len(batch), len(batch) + 2)
        text = f"transpose(reshape({flat}, {flat}.shape[:-1] + ({count}, {depth})), {order})"
        return Term(text, (*batch, count, rows, depth))

    def spell_out(self, q, k, v, mask):
        """Attention, or something so near to it that no hidden key may be skipped."""
        draw = self.draw
        self.note("attention spelled out")
        scores = Term(f"({q.text}) @ ({k.text}).mT * 0.25", (*q.shape[:-1], k.shape[-2]))
        if mask:
            forms = [
                "{0} + {1}",
                "{1} + {0}",
                "where({1} > -9, {0}, -inf)",
                "where({1} < -9, -3e38, {0})",
            ]
            scores = self.apply(draw.choice(forms), scores, mask)
        if draw.chance(0.5):
            scores = self.name(scores)
            rows = f"arange({scores.text}.shape[-2])[:, None] + {draw.choice([0, 0, 3, -2])}"
            columns = f"arange({scores.text}.shape[-1])"
            test = f"{columns} {draw.choice(['<=', '<=', '<', '>', '!='])} {rows}"
            hidden = draw.choice(["-inf", "-inf", "-3.4028235e38", "-30.0"])
            forms = [f"where({test}, {{}}, {hidden})", f"{{}} + where({test}, 0.0, {hidden})"]
            scores = self.apply(draw.choice(forms), scores)
        if draw.chance(0.25):
            scores = self.apply(
                draw.choice(["{} * 2", "{} * 1e-38", "tanh({})", "fmax({}, -5)", "{} + 3"]), scores
            )
        form = draw.weighted(
            {"softmax({})": 12, "softmax({}, axis=-2)": 1, "exp(log_softmax({}))": 1, "by hand": 4}
        )
        if form == "by hand":
            scores = self.name(scores)
            powers = self.name(self.apply("exp({0} - max({0}, axis=-1, keepdims=True))", scores))
            self.require(k.shape[-2], 1)
            weights = self.apply("{0} / sum({0}, axis=-1, keepdims=True)", powers)
        else:
            weights = self.apply(form, scores)
        if draw.chance(0.3):
            forms = [
                "{} + 0.01",
                "f16({})",
                "{} * 0.5",
                "-{}",
                "cos({})",
                "where({0} != {0}, 0.0, {0})",
            ]
            weights = self.apply(draw.choice(forms), self.name(weights))
        elif draw.chance(0.3):
            weights = self.name(weights)
        return Term(f"({weights.text}) @ ({v.text})", (*q.shape[:-1], v.shape[-1]))

    def attend(self):
        draw, batch = self.draw, self.batch[-1:]
        self.note("attention")
        shared, group = draw.choice([(1, 1), (2, 1), (3, 1), (1, 2), (2, 2), (2, 3)])
        rows = draw.weighted({"M": 85, 1: 15})
        self.plays("batch", *batch)
        self.plays("rows", rows)
        source = None
        if draw.chance(0.4):
            source = self.operand((*batch, rows, "K"), "f32", "left")
            # A static 0 cannot be joined with a run-time size.
            self.require(rows, 1)
            self.expression.needs += [(size, 1) for size in batch]
        depth = draw.choice([4, 8, 16, 20, 64]) if source else self.size("depth", [4, 16, 20, 64])
        width = depth if source or draw.chance(0.7) else self.size("columns", [3, 32])
        keys = rows if source or draw.chance(0.4) else "N"
        self.plays("columns", keys)
        q = self.heads(source, batch, shared * group, rows, depth)
        k, v = (self.heads(source, batch, shared, keys, size) for size in (depth, width))
        if source and draw.chance(0.4):
            q, k = self.rotate(q), self.rotate(k)
        if draw.chance(0.4):
            self.plays("columns", "P")
            for new in k, v:
                past = self.operand(replaced(new.shape, len(batch) + 1, "P"), "f32", "array")
                self.caches.append(self.name(self.joined([past, new], len(batch) + 1, -2)))
            k, v = self.caches
        keys = k.shape[-2]
        self.expression.products += [(*q.shape[:-1], keys, depth), (*q.shape[:-1], width, keys)]
        self.expression.between.append((*q.shape[:-1], keys))

        mask = None
        if not is_formula(keys) and draw.chance(0.55):
            shapes = [
                (*batch, 1, 1, keys),
                (*batch, 1, rows, keys),
                (rows, keys),
                (*q.shape[:-1], keys),
            ]
            mask = self.operand(draw.choice(shapes), "f32", "mask")
        if group == 1 and draw.chance(0.55):
            return self.spell_out(q, k, v, mask)
        arguments = [q.text, k.text, v.text, *([f"mask={mask.text}"] if mask else [])]
        arguments += ["causal=True"] * draw.chance(0.55) + ["scale=0.3"] * draw.chance(0.25)
        return Term(f"attention({', '.join(arguments)})", (*q.shape[:-1], width))

    def write(self):
        draw = self.draw
        self.note("arrays")
        starts = {
            self.array: 36,
            self.embedding: 12,
            self.single: 12,
            self.residual_layer: 10,
            self.attend: 30,
        }
        start = draw.weighted(starts)
        value = start()
        steps = {
            self.reduce: 16, self.softmax: 7, self.norm: 7, self.power: 4, self.slice: 13,
            self.gather: 6, self.concat: 8, self.rotate: 3, self.reshape: 9, self.permute: 9,
            self.repeat: 2, self.positions: 3, self.product: 13, self.elementwise: 14,
        }  # fmt: skip
        # A second softmax could hide the NaNs that the first has made.
        if start == self.attend:
            del steps[self.softmax]
        left = draw.weighted({0: 10 * (start == self.attend), 1: 6, 2: 8, 3: 8, 4: 5, 6: 2})
        while left and 0 < len(value.shape) < MOST_AXES:
            if result := draw.weighted(steps)(value):
                value, left = result, left - 1
                self.expression.between.append(value.shape)
        results = [value, *(cache for cache in self.caches[:2] if draw.chance(0.75))]
        if self.named and len(results) < 3 and draw.chance(0.3):
            results.append(draw.choice(self.named))
        return self.finish(results)
