"""The two examples of examples/transformers, with their trained models."""

import random
import sys
from pathlib import Path

import numpy as np
import pytest

from epibench import minilm
from epibench.text import TEXT
from support import BUILD, ROOT, tool
from support.commands import execute
from support.graphs import run_runtime
from tokenizer_tables import MINILM, SMOLLM2, load_tokenizer, write_byte_pairs, write_wordpiece

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "examples/transformers"
EMULATORS = {"host": [], "riscv64": [BUILD / "qemu/qemu-riscv64", "-cpu", "rv64,v=true,vlen=256"]}


def build(example, target, folder, *options):
    """Returns the start of its command."""
    script = [sys.executable, EXAMPLES / "build.py", example, *options]
    execute(*script, "--target", target, "--folder", folder)
    return [*EMULATORS[target], folder / target / example, folder / target]


def test_the_tokenizers_agree_with_the_models_own(tmp_path):
    write_wordpiece(tmp_path)
    write_byte_pairs(tmp_path)
    sources = [EXAMPLES / f"{name}.c" for name in ("text", "wordpiece", "bytepairs")]
    sources.append(Path(__file__).with_name("tokenizers") / "print_ids.c")
    tool("clang", "-O2", f"-I{EXAMPLES}", *sources, "-o", tmp_path / "print_ids")

    parts = [
        *" \t\n\r'.,-#$07½aZéÉßİ中한я😀\x04\x7f\xa0\u0301\u200b\u2028",
        "  ",
        " the",
        "'ll",
        "'s",
    ]
    parts += ["unaffable", "naïve", "2024", "ing", "x" * 40]
    generator = random.Random(0)
    texts = ["", TEXT, "y" * 100, "y" * 101]
    texts += ["".join(generator.choices(parts, k=generator.randrange(12))) for _ in range(150)]
    for name, repository in (("minilm", MINILM), ("smollm2", SMOLLM2)):
        tokenizer = load_tokenizer(repository)
        command = [tmp_path / "print_ids", tmp_path, name]
        for text, line in zip(texts, execute(*command, *texts).stdout.splitlines(), strict=True):
            assert [int(word) for word in line.split()] == tokenizer.encode(text).ids, repr(text)
        assert "not UTF-8" in execute(*command, "caf\udce9", status=1).stderr


def test_similarity(tmp_path):
    texts = ["A cat sleeps.", "The kitten is napping in a café.", "Taxes rose."]
    printed = {
        target: execute(*build("similarity", target, tmp_path), *texts).stdout
        for target in EMULATORS
    }
    assert printed["riscv64"] == printed["host"]

    inputs = minilm.encode(texts)
    (states,) = run_runtime(minilm.model_file(), inputs)
    sums = (states * inputs["attention_mask"][..., None]).sum(1)
    units = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    scores = [float(line.split()[0]) for line in printed["host"].splitlines()]
    np.testing.assert_allclose(scores, units[1:] @ units[0], atol=1e-5)
    assert scores[0] > scores[1] + 0.3


def test_generation_gives_the_greedy_tokens_of_pytorch(tmp_path):
    import torch
    import transformers

    import hf_export

    model, tokenizer = hf_export.load(SMOLLM2), transformers.AutoTokenizer.from_pretrained(SMOLLM2)

    def check(command, mode, count, text):
        prompt = text
        if mode == "ask":
            chat = [{"role": "user", "content": text}]
            prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        ids = tokenizer(prompt).input_ids
        greedy = model.generate(torch.tensor([ids]), max_new_tokens=count, do_sample=False)[0]
        done = execute(*command, mode, count, text)
        assert [int(word) for word in done.stderr.split()] == greedy.tolist()
        assert done.stdout == tokenizer.decode(greedy[len(ids) :], skip_special_tokens=True) + "\n"

    host = build("generate", "host", tmp_path)
    check(host, "ask", 40, "What is the capital of France?")
    # This prompt takes more than one call.
    check(host, "continue", 24, TEXT)
    check(build("generate", "riscv64", tmp_path), "continue", 4, "Once upon a")

    foreign = execute(host[0], tmp_path / "riscv64", "ask", 1, "Why?", status=1)
    assert "belongs to another build" in foreign.stderr

    def perplexity(command):
        return float(execute(*command, "score", TEXT).stdout.split()[1])

    ids = torch.tensor([tokenizer(TEXT).input_ids])
    with torch.no_grad():
        surprise = torch.nn.functional.cross_entropy(model(ids).logits[0, :-1], ids[0, 1:])
    exact = perplexity(host)
    assert exact == pytest.approx(surprise.exp().item(), abs=0.01)
    quantized = build("generate", "host", tmp_path, "--quantize", "i8")
    assert perplexity(quantized) == pytest.approx(exact, rel=0.03)
