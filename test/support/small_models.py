"""Small models for MLIR's exporters. The weights depend on nothing but each model's name."""

import torch
import torch.nn.functional as F
from torch import nn

from .numerics import random_array, seeded


class Softmaxes(nn.Module):
    def forward(self, x):
        return x.softmax(-1), x.log_softmax(1), x.argmax(-1), x.std(-1)


class Broadcasts(nn.Module):
    def forward(self, x, y):
        chosen = torch.where(x > 0, x + y[:, None], x * y.mean(-1)[:, None, None])
        return chosen - x.amax(1, keepdim=True)


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.project, self.join = nn.Linear(8, 24), nn.Linear(8, 8)
        self.first, self.second = nn.LayerNorm(8), nn.LayerNorm(8)
        self.feed = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8))

    def forward(self, x):
        batch, tokens, _ = x.shape
        parts = self.project(x).split(8, -1)
        heads = (part.reshape(batch, tokens, 2, 4).transpose(1, 2) for part in parts)
        mixed = F.scaled_dot_product_attention(*heads).transpose(1, 2).reshape(batch, tokens, 8)
        x = self.first(x + self.join(mixed))
        return self.second(x + self.feed(x))


class Masked(nn.Module):
    """Tokens see those of their own run, and the token 0 sees none."""

    def __init__(self):
        super().__init__()
        self.table, self.norm = nn.Embedding(11, 8), nn.RMSNorm(8)

    def forward(self, ids):
        runs = (ids // 8).cumsum(-1)
        visible = (runs[:, :, None] == runs[:, None]) & (ids != 0)[:, :, None]
        x = self.norm(self.table(ids))[:, None]
        return F.scaled_dot_product_attention(x, x, x, visible[:, None])


class Causal(nn.Module):
    """The first token sees none."""

    def forward(self, x):
        places = torch.arange(x.shape[1]).cumsum(0)
        x = x[:, None]
        visible = (places[:, None] > places).expand(x.shape[0], 1, -1, -1)
        return F.scaled_dot_product_attention(x, x, x, visible)


class Slices(nn.Module):
    def forward(self, x):
        return x[:, 1:] - x[:, :-1], x[:, -1], x[:, ::2], x[:, -2:] * 2


def network():
    return nn.Sequential(
        *(nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(4, 4, 3, padding=1, groups=4), nn.Hardswish(), nn.Conv2d(4, 6, 1)),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(6, 5)),
    )


def upsampler():
    return nn.Sequential(
        *(nn.Conv2d(3, 4, 3, 2, padding=1), nn.ReLU6(), nn.AvgPool2d(2)),
        *(nn.Conv2d(4, 6, 1), nn.GroupNorm(2, 6), nn.Upsample(scale_factor=2)),
    )


def perceptron():
    return nn.Sequential(nn.Linear(6, 10), nn.ReLU(), nn.Linear(10, 4), nn.Sigmoid())


# What makes each model, and the shapes of its inputs.
MODELS = {
    "perceptron": (perceptron, ["B 6"]),
    "softmaxes": (Softmaxes, ["B T 7"]),
    "layer_norm": (lambda: nn.LayerNorm(12), ["B T 12"]),
    "broadcasts": (Broadcasts, ["B T 6", "B 6"]),
    "encoder": (Encoder, ["B T 8"]),
    "sentence": (Encoder, ["1 T 8"]),
    "masked": (Masked, ["1 T"]),
    "causal": (Causal, ["B T 8"]),
    "slices": (Slices, ["B T 3"]),
    "network": (network, ["B 3 12 10"]),
    "upsampler": (upsampler, ["B 3 H W"]),
}
EXPORTED_SIZES = {"B": 3, "T": 5, "H": 16, "W": 12}


def make_model(name):
    model, rng = MODELS[name][0]().eval().requires_grad_(False), seeded(name)
    for key, tensor in model.state_dict().items():
        if tensor.is_floating_point():
            values = torch.from_numpy(random_array(rng, *tensor.shape)) / 2
            tensor.copy_(values.abs() + 0.5 if key.endswith("var") else values)
    return model


def make_inputs(name, sizes):
    shapes = [[sizes.get(word) or int(word) for word in text.split()] for text in MODELS[name][1]]
    if name == "masked":
        return (torch.arange(shapes[0][1])[None] * 3 % 11,)
    rng = seeded(name)
    return tuple(torch.from_numpy(random_array(rng, *shape)) for shape in shapes)
