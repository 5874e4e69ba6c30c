"""What PyTorch saves and exports, beside PyTorch's own values."""

import argparse
import collections
import warnings

import numpy as np
import onnxruntime
import torch
import torchvision
import transformers
from torch import nn

import onnx
from tests.onnx.probing import LullError, ProbeTest


def state():
    base = torch.arange(24.0).reshape(2, 3, 4)
    return {
        "model": nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2)).state_dict(),
        "views": [base, base[1], base.permute(2, 0, 1), base[:, 1:, ::2], base[0, 0].expand(3, 4)],
        "windows": base.flatten().unfold(0, 3, 2),
        "more": collections.OrderedDict(parameter=nn.Parameter(base[0]), empty=torch.zeros(0, 3)),
        "types": {
            i: base.to(x) for i, x in enumerate((torch.half, torch.double, torch.bool, torch.uint8))
        },
        "conjugate": torch.complex(base, base + 1).conj(),
        "epoch": 3,
        "rate": 0.25,
        "name": "é",
        "best": float("inf"),
        "seed": -(2**70),
        "key": b"ab",
    }


def flattened(x, name=""):
    if isinstance(x, dict | list):
        for key, item in x.items() if isinstance(x, dict) else enumerate(x):
            yield from flattened(item, f"{name}.{key}" if name else str(key))
    elif torch.is_tensor(x):
        yield name, x.detach().resolve_conj().numpy()


class WeightsTest(ProbeTest):
    def test_state_dicts(self):
        path, saved = self.folder / "model.pt", state()
        for protocol in 2, 4:
            for zipped in True, False:
                torch.save(
                    saved, path, pickle_protocol=protocol, _use_new_zipfile_serialization=zipped
                )
                loaded, expected = self.lull("load", path), dict(flattened(saved))
                self.assertEqual(set(loaded), set(expected))
                for name, x in expected.items():
                    self.assert_near(loaded[name], x, 0, 0)
                plain = {"epoch": "3", "rate": "0.25", "name": "é", "best": "Infinity", "key": "ab"}
                self.assertEqual(self.metadata, {**plain, "seed": str(-(2**70))})

    def test_types_that_lull_lacks_widen(self):
        x = torch.tensor([1.0, 2.5, 96])
        narrow = torch.bfloat16, torch.int16, torch.uint32, torch.float8_e4m3fn
        torch.save([x.to(dtype) for dtype in narrow], self.folder / "x.pt")
        loaded = self.lull("load", self.folder / "x.pt")
        for i, dtype in enumerate(narrow):
            self.assertEqual(loaded[str(i)].astype(float).tolist(), x.to(dtype).float().tolist())

    def test_what_is_no_plain_data_is_refused(self):
        path = self.folder / "x.pt"
        for name, saved in {
            "Linear": nn.Linear(1, 1),
            "Namespace": {"args": argparse.Namespace()},
        }.items():
            torch.save(saved, path)
            with self.assertRaisesRegex(LullError, f"names .*{name}"):
                self.lull("load", path)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.gru = nn.LSTM(5, 6, 2, batch_first=True, bidirectional=True), nn.GRU(12, 4)

    def forward(self, x):
        return self.gru(self.lstm(x)[0])[0]


class First(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        return self.model(x)[0]


def models():
    small = {
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
    }
    tokens, images = torch.randint(100, (3, 9)), torch.randn(3, 3, 32, 32)
    yield "resnet", torchvision.models.resnet18(), images
    yield "mobilenet", torchvision.models.mobilenet_v3_small(), images
    yield "recurrent", Recurrent(), torch.randn(3, 7, 5)
    yield (
        "resizing",
        nn.Sequential(
            nn.ReflectionPad2d(1),
            nn.Conv2d(3, 4, 3),
            nn.GroupNorm(2, 4),
            nn.Upsample(scale_factor=1.5, mode="bicubic"),
            nn.ConvTranspose2d(4, 8, 3, 2, 1, 1),
            nn.PixelShuffle(2),
            nn.Upsample(scale_factor=2),
            nn.Upsample(scale_factor=1.001, mode="bilinear"),
            nn.Upsample(scale_factor=1.1, mode="bilinear", align_corners=True),
        ),
        images,
    )
    yield "bert", First(transformers.BertModel(transformers.BertConfig(**small))), tokens
    yield (
        "vit",
        First(transformers.ViTModel(transformers.ViTConfig(image_size=32, patch_size=8, **small))),
        images,
    )


class ModelsTest(ProbeTest):
    def test_values_and_gradients(self):
        warnings.simplefilter("ignore")
        torch.manual_seed(0)
        path = self.folder / "model.onnx"
        for name, model, x in models():
            for opset in 14, 20:
                with self.subTest(name, opset=opset):
                    torch.onnx.export(
                        model.eval(),
                        x[:2],
                        path,
                        input_names=["x"],
                        output_names=["y"],
                        opset_version=opset,
                        dynamic_axes={"x": [0]},
                        do_constant_folding=False,
                        dynamo=False,
                    )
                    model.zero_grad()
                    y = model(x)
                    self.assert_near(
                        self.lull("run", {"x": x.numpy()}, path)["y"], y.detach().numpy(), atol=1e-4
                    )
                    y.sin().sum().backward()
                    self.check_gradients(model, self.lull("gradient", {"x": x.numpy()}, path), path)

    def check_gradients(self, model, gradients, path):
        """The exporter makes one weight of those that are equal."""
        shared = {
            node.input[0] for node in onnx.load(path).graph.node if node.op_type == "Identity"
        }
        own = [
            (name, x.grad.numpy())
            for name, x in model.named_parameters()
            if name in gradients.keys() - shared
        ]
        self.assertTrue(own)
        peak = max(np.abs(x).max() for _, x in own)
        for name, expected in own:
            self.assert_near(gradients[name], expected, 1e-2, 1e-4 * peak)

    def test_an_imported_model_is_exported_again(self):
        first, second, x = (
            self.folder / "first.onnx",
            self.folder / "second.onnx",
            torch.randn(3, 3, 32, 32),
        )
        model = torchvision.models.resnet18().eval()
        torch.onnx.export(model, x, first, input_names=["x"], dynamic_axes={"x": [0]}, dynamo=False)
        self.lull("again", {"x": x[:2].numpy()}, first, second)
        y = onnxruntime.InferenceSession(second).run(None, {"x": x.numpy()})[0]
        self.assert_near(y, model(x).detach().numpy(), atol=1e-4)
