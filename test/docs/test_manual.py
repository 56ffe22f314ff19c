"""Runs the blocks of each page in order, in a folder with the files that the manual speaks of."""

import os
import re
import textwrap
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

import epifuse
import harness
from support import BUILD, ROOT, chain, random_array, tool
from support.commands import PLAIN_BUILD, execute
from support.graphs import save_graph
from support.transformers import model_file

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
STAND_INS = (
    "bin/cmake bin/ctest bin/make bin/scp bin/ssh venv/bin/lit venv/bin/pytest venv/bin/python"
)


def blocks_of(page):
    """Each block's language, the file that it is an excerpt of if any, and its text."""
    found = re.findall(r"^ *```(\w*) ?(\S*)\n(.*?)^ *```$", page.read_text(), re.M | re.S)
    return [(language, file, textwrap.dedent(text)) for language, file, text in found]


def link(path, target):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).symlink_to(target)


@pytest.fixture
def names(tmp_path, monkeypatch, rng):
    """Enters the folder, and gives what the Python blocks take for granted."""
    monkeypatch.chdir(tmp_path)
    for name in ("bin/epifuse", "bin/epifuse-opt", "qemu", "cmake_install.cmake"):
        link(f"build/{name}", BUILD / name)
    # Debian's mlir-opt cannot load the plugin of a sanitized build.
    link("build/lib", PLAIN_BUILD / "lib")
    for name in STAND_INS.split():
        link(f"build/{name}", Path(__file__).with_name("stand-ins") / "stand_in.sh")
    link("examples", ROOT / "examples")
    Path("lib/Transforms/Math").mkdir(parents=True)
    link("lib/Frontend", ROOT / "lib/Frontend")
    path = os.pathsep.join([str(tmp_path / "build/bin"), os.environ["PATH"]])
    for name, value in {"PATH": path, "HOME": tmp_path, "PROJECT": ROOT, "BUILD": BUILD}.items():
        monkeypatch.setenv(name, str(value))

    first = {
        language: text for language, _, text in blocks_of(ROOT / "docs/getting-started.md")[::-1]
    }
    names = {"epifuse": epifuse, "torch": torch, "chain": chain, **vars(harness)}
    exec(first["python"], names)
    Path("main.c").write_text(first["c"])
    w, c = names["w"], names["c"]
    names |= {"w4": random_array(rng, 768, 64, kind="i4"), "scales": random_array(rng, 24, 64)}
    names["model"] = torch.nn.Linear(768, 8)
    for name in ("w4", "scales"):
        np.save(name, names[name])
    save_file({"dense.weight": w[:, :64].T.copy()}, "model.safetensors")
    graph = (
        "(float[batch, 768] input) => (float[batch, 64] y) { p = Gemm(input, w, c)  y = Relu(p) }"
    )
    save_graph(tmp_path, graph, w=w[:, :64], c=c[:64])
    layer = ["relu(a @ b)", "a=MxKxf32", "b=KxNxf32", "--emit", "mlir", "--stage", "linalg"]
    execute("epifuse", "compile", *layer, "-o", "layer.mlir")
    return names


class Echo(torch.nn.Identity):
    def generate(self, ids, max_new_tokens):
        return ids


def stand_in_for_llama_cpp():
    link("lib/Integrations", ROOT / "lib/Integrations")
    Path("model-Q4_0.gguf").touch()
    for folder in ("ggml", "ggml/riscv64"):
        link(f"build/{folder}/libggml-epifuse.so", PLAIN_BUILD / folder / "libggml-epifuse.so")
        for name in ("llama-bench", "test-backend-ops"):
            link(
                f"build/{folder}/bin/{name}", Path(__file__).with_name("stand-ins") / "stand_in.sh"
            )
    os.environ["BUILD"] = str(PLAIN_BUILD)


def stand_in_for_the_demo():
    """What `make demo` leaves behind, with a small network of ResNet-18's signature."""
    folder = Path("build/examples")
    folder.mkdir()
    graph = """(float[1, 3, height, width] picture) => (float[1, 1000] logits) {
        m = GlobalAveragePool(picture)  p = Conv(m, w)  logits = Flatten(p) }"""
    weights = np.linspace(-1, 1, 3000, dtype=np.float32).reshape(1000, 3, 1, 1)
    save_graph(folder, graph, w=weights).rename(folder / "resnet18.onnx")
    (folder / "labels.inc").write_text('"a class",\n' * 1000)
    (folder / "photo.ppm").write_bytes(b"P6 2 2 255 " + bytes(range(12)))


def check_excerpt(excerpt, whole):
    """Its lines come in this order. `...` is anything, and values may have other names."""
    position = 0
    for line in excerpt.splitlines():
        words = {"...": ".*?", "%": r"%[\w#]+", " ": r"\s*"}
        parts = re.split(r"(\.\.\.|%\w+| )", line.strip())
        pattern = "".join(words.get(re.sub(r"^%\w+", "%", x), re.escape(x)) for x in parts)
        found = re.compile(pattern).search(whole, position)
        assert found, f"no line is like: {line}"
        position = found.end()


def build_project(text):
    Path("user").mkdir()
    Path("user/main.c").write_text('#include "dense.h"\nint main(void) { return !dense; }\n')
    Path("user/CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.20)\nproject(user C)\n{text}"
    )
    execute("cmake", "-S", "user", "-B", "user", f"-DCMAKE_PREFIX_PATH={Path.home()}/.local")
    execute("cmake", "--build", "user")
    execute("user/app")


@pytest.mark.slow
@pytest.mark.parametrize("page", [*filter(blocks_of, PAGES)], ids=lambda page: page.stem)
def test_blocks(page, names):
    if page.stem == "pytorch":
        names["x"] = torch.from_numpy(names["x"])
        # test/pytorch runs the block on generation with a real model, and counts its kernels.
        names["language_model"], names["ids"] = Echo(), torch.ones(1, 2)
    if page.stem == "transformers":
        # Small models stand in for those that the page exports.
        link("bert.onnx", model_file("bert.dynamo"))
        link("smollm2.onnx", model_file("llama.script"))
    if page.stem in ("README", "getting-started", "boards"):
        stand_in_for_the_demo()
    if page.stem in ("README", "llama-cpp"):
        stand_in_for_llama_cpp()
    for language, file, text in blocks_of(page):
        if file:
            check_excerpt(text, Path(file).read_text())
        elif language == "sh":
            # -e would let a failure pass that is followed by &&.
            execute("bash", "-eo", "pipefail", "-c", text.replace(" && ", "; "))
        elif language == "python":
            exec(text, names)
        elif language == "c":
            tool("clang", "-fsyntax-only", "-include", "stddef.h", "-I.", "-xc", "-", input=text)
        elif language == "cmake":
            build_project(text)
        else:
            assert language in ("", "mlir"), "only diagrams and fragments of MLIR go unchecked"
    if "test_scaled" in names:
        names["test_scaled"]("host")


def test_an_excerpt_that_is_outdated_is_noticed():
    check_excerpt("%sum = add %a, ...\nyield %sum", "%1 = add %0, %0\nyield %1")
    for wrong in ("%sum = mul %a, ...", "yield %sum\n%sum = add"):
        with pytest.raises(AssertionError, match="no line is like"):
            check_excerpt(wrong, "%1 = add %0, %0\nyield %1")


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}


@pytest.mark.unit
@pytest.mark.parametrize("page", [*PAGES, ROOT / "examples/README.md"], ids=lambda page: page.stem)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
