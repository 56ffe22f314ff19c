"""Models as GGUF files, made by llama.cpp's own converter and quantizer."""

import sys
import tempfile
from pathlib import Path

from .tools import BUILD, OUTPUT, note, run

SOURCE = BUILD / "llama.cpp/source"
TOOLS = BUILD / "ggml/bin"
TRAINED = "SmolLM2"
# SmolLM2's width of 576 leaves little of its Q4_K_M file in blocks of 256, which are ggml's best.
WIDE = "Wide"

_FOLDER = OUTPUT / "gguf"
_REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


def _save(name: str, folder: Path) -> None:
    # Imported late, because it takes longer than a short trial does.
    import torch
    import transformers

    model: transformers.PreTrainedModel = transformers.AutoModelForCausalLM.from_pretrained(
        _REPOSITORY
    )
    if name == WIDE:
        sizes = {"hidden_size": 1024, "intermediate_size": 2816, "num_hidden_layers": 12}
        heads = {"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 128}
        torch.manual_seed(0)
        model = type(model)(model.config.from_dict(model.config.to_dict() | sizes | heads))
    model.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(_REPOSITORY).save_pretrained(folder)


def gguf_file(name: str, kind: str) -> Path:
    """`kind` is a type of llama-quantize."""
    file = _FOLDER / f"{name}-{kind}.gguf"
    if file.exists():
        return file
    note(f"Making {file.name}")
    _FOLDER.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=_FOLDER) as scratch:
        made = Path(scratch, file.name)
        if kind == "F32":
            _save(name, Path(scratch))
            converter = SOURCE / "convert_hf_to_gguf.py"
            run(sys.executable, converter, scratch, "--outtype", "f32", "--outfile", made)
        else:
            run(TOOLS / "llama-quantize", gguf_file(name, "F32"), made, kind)
        made.rename(file)
    return file
