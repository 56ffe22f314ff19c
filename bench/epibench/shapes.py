"""The sizes that are measured, written MxKxN, or BxMxKxN for a batch."""

import re
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Shape:
    m: int
    k: int
    n: int
    batch: int = 1
    origin: str = field(default="", compare=False)

    def __str__(self) -> str:
        return (f"{self.batch}x" if self.batch > 1 else "") + f"{self.m}x{self.k}x{self.n}"

    @property
    def flops(self) -> int:
        return 2 * self.batch * self.m * self.k * self.n


def parse_shape(text: str, origin: str = "") -> Shape:
    if not re.fullmatch(r"[1-9][0-9]*(x[1-9][0-9]*){2,3}", text):
        raise ValueError(f"'{text}' is no shape; write MxKxN or BxMxKxN, as in 128x768x768")
    *batch, m, k, n = map(int, text.split("x"))
    return Shape(m, k, n, batch[0] if batch else 1, origin)


def _shapes(origins: dict[str, str]) -> tuple[Shape, ...]:
    return tuple(parse_shape(text, origin) for text, origin in origins.items())


BERT = _shapes(
    {"128x768x768": "BERT projection", "128x768x3072": "BERT up", "384x3072x768": "BERT down"}
)
MODEL = BERT + _shapes(
    {
        "37x384x1536": "MiniLM up",
        "1x768x3072": "GPT-2 decode",
        "1x4096x4096": "7B decode",
        "8x2048x2048": "Batched decode",
        "12544x32x64": "MobileNet 1×1",
        "3136x64x256": "ResNet 1×1",
        "196x1024x256": "ResNet 1×1",
        "49x512x2048": "ResNet 1×1",
        "2048x13x512": "DLRM",
    }
)
RAGGED = _shapes({"17x33x9": "Tiny", "65x65x65": "Ragged", "257x511x129": "Ragged"})
SQUARE = _shapes(
    {"1000x1000x1000": "Square", "1024x1024x1024": "Square", "2048x2048x2048": "Square"}
)
MAIN = MODEL + RAGGED + SQUARE

# Never tune on these: they show whether the planner's rules hold beyond MAIN.
HELD_OUT = _shapes(
    {
        "197x768x2304": "ViT QKV",
        "77x512x2048": "CLIP text up",
        "256x1024x1024": "BERT-large projection",
        "64x1536x384": "MiniLM down",
        "1500x384x384": "Whisper projection",
        "1x2048x5632": "1B decode",
        "784x128x512": "ResNet 1×1",
        "784x192x32": "MobileNetV2 1×1",
        "196x96x576": "MobileNetV2 1×1",
        "3136x144x24": "MobileNetV2 1×1",
        "4096x64x3": "Narrow N",
        "1797x100x10": "Narrow N",
        "512x768x17": "Narrow N",
        "2x1024x4096": "Small M",
        "3x768x768": "Small M",
        "5x1280x1280": "Small M",
        "11x512x1536": "Small M",
        "16x3072x768": "Small M",
        "31x37x41": "Primes",
        "127x251x509": "Primes",
        "613x401x211": "Primes",
    }
)

FUSION = (parse_shape("12544x32x64", "MobileNet 1×1"),)
ATTENTION = (parse_shape("12x128x64x128", "BERT attention"),)
VECTOR = _shapes(
    {
        "1x384x1536": "MiniLM decode",
        "1x768x3072": "GPT-2 decode",
        "1x4096x4096": "7B decode",
        "128x768x1": "One score a row",
        "4096x1024x1": "Similarity search",
    }
)
DECODE = (parse_shape("1x4096x4096", "7B decode"),)
# Large enough that the cost of a call from Python, which is higher for a peer, hardly counts.
GROUPED = tuple(
    Shape(m, k, n, origin=origin)
    for k, n, origin in ((4096, 4096, "7B projection"), (2048, 5632, "1B up"))
    for m in (1, 8, 128)
)
POWER_OF_TWO = (parse_shape("1x2048x8192", "Rows 8 KiB apart"),)

RVV = tuple(
    map(
        parse_shape,
        ["84x128x128", "37x96x192", "1x256x256", "4x256x256", "196x16x64", "17x33x9", "65x65x65"],
    )
)
RVV_TYPES = tuple(map(parse_shape, ["84x128x128", "1x256x256", "4x256x256"]))
RVV_GROUPED = tuple(map(parse_shape, ["1x256x256", "32x256x128"]))
RVV_HELD_OUT = tuple(
    map(parse_shape, ["49x64x160", "128x100x10", "100x48x24", "2x128x384", "11x96x128", "31x37x41"])
)
