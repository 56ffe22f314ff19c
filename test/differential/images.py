"""Draws programs of convolutions and pools, with epilogues and views between them."""

from harness.windows import count_places

from .arrays import ArrayWriter, formula
from .expressions import BYTES, FLOATS, Term


class ImageWriter(ArrayWriter):
    def __init__(self, draw):
        super().__init__(draw)
        self.family = draw.weighted({"f32": 65, "halves": 10, "bytes": 25})

    def pair(self, weights):
        first = self.draw.weighted(weights)
        return first, first if self.draw.chance(0.6) else self.draw.weighted(weights)

    def spell(self, **settings):
        """One number may stand for equal ones."""
        return ", ".join(
            f"{name}={numbers[0] if len(set(numbers)) == 1 else numbers}"
            for name, numbers in settings.items()
        )

    def window(self, value):
        """A size, the other settings as text, and the pixels that are left. None if none can be."""
        size = self.pair({1: 3, 2: 3, 3: 10, 5: 2, 7: 1})
        stride, dilation = self.pair({1: 10, 2: 5, 3: 1}), self.pair({1: 10, 2: 2, 3: 1})
        same = tuple((k - 1) * d // 2 for k, d in zip(size, dilation, strict=True))
        margins = {0: 4, 1: 4, 2: 2, 4: 1}
        padding = self.draw.choice([same * 2, same * 2, self.pair(margins) + self.pair(margins)])
        pixels = []
        for axis, length in enumerate(value.shape[1:3]):
            both = padding[axis] + padding[axis + 2]
            span = (size[axis] - 1) * dilation[axis] + 1
            # So the image may be smaller than the window, and the result may be empty.
            if not self.require(length, span - stride[axis] - both):
                return None
            pixels.append(
                formula(count_places(length, size[axis], stride[axis], both, dilation[axis]))
            )
        return size, self.spell(stride=stride, padding=padding, dilation=dilation), pixels

    def filters(self, value, size):
        """The arguments of a convolution, and the channels of its result."""
        draw, channels = self.draw, value.shape[-1]
        counts = [n for n in range(1, channels + 1) if channels % n == 0]
        groups = draw.choice([1, 1, 1, channels, channels, draw.choice(counts)])
        each = draw.choice([1, 3, 8, 17, 32] if groups < 4 else [1, 1, 1, 2])
        shape = (*size, channels // groups, groups * each)
        kind = draw.choice({"f32": ["f32"], "halves": FLOATS, "bytes": BYTES}[self.family])
        weights = self.operand(shape, kind, "weights", size[0] * size[1] * shape[2])
        if self.family == "bytes" and value.text not in self.expression.operands:
            value = self.apply(f"{draw.choice(BYTES)}({{}} * 40)", value)
        return f"{value.text}, {weights.text}", groups, shape

    def sums(self, text, shape, filters):
        self.expression.products.append((*shape, filters[0] * filters[1] * filters[2]))
        # Sums of bytes would saturate every activation.
        return Term(f"{text} * 1e-4" if self.family == "bytes" else text, shape)

    def convolve(self, value):
        if not (window := self.window(value)):
            return None
        size, settings, pixels = window
        arguments, groups, filters = self.filters(value, size)
        text = f"conv2d({arguments}, {settings}, groups={groups})"
        return self.sums(text, (value.shape[0], *pixels, filters[-1]), filters)

    def convolve_transposed(self, value):
        size, stride = self.pair({1: 1, 2: 3, 3: 3, 4: 3}), self.pair({1: 1, 2: 4, 3: 1})
        padding = tuple(self.draw.randint(0, (k - 1) // 2) for k in size)
        extra = tuple(map(self.draw.randrange, stride))
        if not all(self.require(length, 1) for length in value.shape[1:3]):
            return None
        self.note("transposed convolution")
        pixels = [
            formula(f"({length}-1)*{s}+{k - 2 * p + e}")
            for length, k, s, p, e in zip(
                value.shape[1:3], size, stride, padding, extra, strict=True
            )
        ]
        arguments, groups, filters = self.filters(value, size)
        settings = self.spell(stride=stride, padding=padding, output_padding=extra)
        text = f"conv_transpose2d({arguments}, {settings}, groups={groups})"
        return self.sums(text, (value.shape[0], *pixels, filters[-1]), filters)

    def pool(self, value):
        if not (window := self.window(value)):
            return None
        size, settings, pixels = window
        shape = (value.shape[0], *pixels, value.shape[-1])
        self.expression.products.append((*shape, size[0] * size[1]))
        function = self.draw.choice(["max_pool2d", "avg_pool2d"])
        return Term(f"{function}({value.text}, {self.spell(size=size)}, {settings})", shape)

    def view(self, value):
        axis, (n, h, w, c) = self.draw.randint(1, 3), value.shape
        if self.draw.chance(0.3):
            return Term(f"swapaxes({value.text}, 1, 2)", (n, w, h, c))
        return self.subscript(value, axis, "::2", formula(f"({value.shape[axis]}+1)//2"))

    def branch(self, value):
        value = self.name(value)
        return self.joined([value, self.short_epilogue(value)], 3, -1)

    def image(self):
        draw = self.draw
        shape = (draw.choice(["B", 1]), "H", "W", draw.choice([1, 3, 4, 6, 8, 16, 19, 36]))
        self.plays("batch", shape[0])
        self.plays("rows", "H", "W")
        if self.family == "bytes" or draw.chance(0.8):
            return self.operand(shape, self.matrix_kind(True), "array")
        planes = self.operand((shape[0], shape[3], "H", "W"), self.matrix_kind(True), "array")
        return Term(f"transpose({planes.text}, (0, 2, 3, 1))", shape)

    def write(self):
        draw = self.draw
        self.note("arrays")
        self.note("windows")
        value = self.image()
        layers = {self.convolve: 12, self.pool: 5, self.convolve_transposed: 2}
        for _ in range(draw.weighted({1: 5, 2: 4, 3: 1})):
            if draw.chance(0.2):
                value = draw.choice([self.view, self.branch])(value)
            while not (result := draw.weighted(layers)(value)):
                pass
            self.expression.between.append(result.shape)
            value = self.short_epilogue(result)
        if draw.chance(0.15):
            value = draw.choice([self.reduce, self.permute, self.softmax])(value) or value
        results = [value]
        if self.named and draw.chance(0.3):
            results.append(draw.choice(self.named))
        return self.finish(results)
