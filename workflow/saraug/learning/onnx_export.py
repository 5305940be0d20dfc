"""Exports a recognizer's preprocessing, network and class names as one ONNX graph of standard operators."""

import io
import json
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor

from saraug.errors import InputError
from saraug.learning.inference import InferenceModule
from saraug.learning.kernels.native import convert_to_native_layers
from saraug.learning.preprocessing import ALWAYS_REPEATED
from saraug.learning.recognizer import Recognizer
from saraug.learning.transforms import PixelPlan
from saraug.overwrite import check_overwrite
from saraug.store.atomic import atomic_write

PRODUCER, OPSET = "saraug", 17


class _LogitsModule(InferenceModule):
    """Stops before the detector, which is not exported. Early exit needs its scores, and changes no logit."""

    def forward(self, pixels: Tensor) -> Tensor:  # type: ignore[override]
        preprocessing = self.metadata.preprocessing
        plan = PixelPlan(preprocessing.read_scale, [step for step in preprocessing.steps if step.repeat])
        return self.compute_outputs(self.preprocess_pixels(pixels, plan), early_exit=False).logits


def export_onnx(recognizer: Recognizer, path: Path) -> None:
    """Write a graph from `chips` (N×1×H×W, as the training chips were read) to `logits` and `class`.

    `path` may be an earlier export, and no other existing file.
    """
    metadata, preprocessing = recognizer.card, recognizer.card.preprocessing
    check_overwrite(path, "an earlier ONNX export", _is_export)
    if unsupported := [step.name for step in preprocessing.steps if step.repeat and step.name not in ALWAYS_REPEATED]:
        raise InputError(
            f"The model's preprocessing has the step `{unsupported[0]}`, which ONNX cannot hold. Train it without."
        )
    module, buffer = (
        _LogitsModule(metadata, convert_to_native_layers(recognizer.layers).cpu(), recognizer.detector),
        io.BytesIO(),
    )
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but needs no further package. It warns of shapes, which are fixed here.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(),
            (torch.ones(2, 1, *preprocessing.read_shape),),
            buffer,  # type: ignore[arg-type]
            input_names=["chips"],
            output_names=["logits"],
            dynamic_axes={"chips": {0: "chip"}, "logits": {0: "chip"}},
            opset_version=OPSET,
            dynamo=False,
        )
    model, helper = onnx.load_from_string(buffer.getvalue()), onnx.helper
    model.producer_name, model.producer_version = PRODUCER, ""
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(metadata.classes, object), "classes"))
    model.graph.node.append(helper.make_node("ArgMax", ["logits"], ["class_index"], axis=1, keepdims=0))
    model.graph.node.append(helper.make_node("Gather", ["classes", "class_index"], ["class"]))
    model.graph.output.append(helper.make_tensor_value_info("class", onnx.TensorProto.STRING, ["chip"]))
    properties = {"classes": json.dumps(recognizer.classes, ensure_ascii=False), "scale": preprocessing.read_scale}
    helper.set_model_props(model, properties | {"preprocessing": preprocessing.model_dump_json()})
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(model.SerializeToString())


def _is_export(path: Path) -> bool:
    """The producer's name is the protobuf's second field, after two bytes of version."""
    with path.open("rb") as file:
        return file.read(16)[2:].startswith(b"\x12\x06" + PRODUCER.encode())
