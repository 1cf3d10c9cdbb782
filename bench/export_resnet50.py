"""Exports timm's ResNet-50 with a free batch dimension: export_resnet50.py FOLDER OUT."""

import sys

import timm
import torch
from safetensors.torch import load_file

source, target = sys.argv[1:]
model = timm.create_model("resnet50")
model.load_state_dict(load_file(f"{source}/model.safetensors"))
torch.onnx.export(
    model.eval(),
    (torch.zeros(1, 3, 224, 224),),
    f"{target}/model.onnx",
    input_names=["images"],
    output_names=["logits"],
    dynamic_axes={"images": {0: "batch"}, "logits": {0: "batch"}},
    opset_version=17,
    dynamo=False,
)
