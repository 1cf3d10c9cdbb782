"""Exports tiny seeded decoders with onnxruntime-genai's builder: export_tiny_genai.py OUT."""

import sys
import tempfile
from pathlib import Path

import torch  # First, so that everything after it gets this environment's C++ library.

# isort: split
import transformers
from onnxruntime_genai.models import builder
from tokenizers import Tokenizer, models

SIZES = {
    "vocab_size": 512,
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 2048,
    "initializer_range": 0.2,
    "eos_token_id": 2,
}
WINDOW = {"sliding_window": 48}
FAMILIES = {
    "llama": ("Llama", {}),
    "mistral": ("Mistral", {"sliding_window": None}),
    "mistral-window": ("Mistral", {"layer_types": ["sliding_attention"] * 4, **WINDOW}),
    "qwen2": ("Qwen2", {}),
    "qwen3": ("Qwen3", {"head_dim": 48}),
    "gemma": ("Gemma", {"head_dim": 48}),
    "gemma2": ("Gemma2", {"head_dim": 48, **WINDOW}),
}

for name, (family, settings) in FAMILIES.items():
    torch.manual_seed(0)
    architecture = getattr(transformers, f"{family}ForCausalLM")
    model = architecture(architecture.config_class(**SIZES, **settings))
    words = Tokenizer(models.WordLevel({"?": 0}, "?"))
    with tempfile.TemporaryDirectory() as source:
        model.save_pretrained(source)
        transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(source)
        for precision in "fp32", "int4":
            target = str(Path(sys.argv[1], f"{name}-{precision}"))
            where = source, target, precision, "cpu", f"{source}/scratch"
            options = builder.parse_extra_options(None, *where, ["hf_token=false"])
            builder.create_model(None, *where, **options)
