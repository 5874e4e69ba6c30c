"""A ResNet of bottlenecks in PyTorch, which draws its weights as bench/gpu_resnet.cc does."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional


class Bottleneck(nn.Module):  # type: ignore[misc]
    def __init__(self, main: nn.Module, shortcut: nn.Module) -> None:
        super().__init__()
        self.main, self.shortcut = main, shortcut

    def forward(self, x: Tensor) -> Tensor:
        return (self.main(x) + self.shortcut(x)).relu_()


class ResNet(nn.Module):  # type: ignore[misc]
    """Its first parameter is the head."""

    def __init__(self, depths: Sequence[int], width: int, draw: Callable[..., Tensor]) -> None:
        super().__init__()

        def layer(inputs: int, outputs: int, size: int, stride: int, gain: float) -> nn.Module:
            convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
            deviation = (2 / (inputs * size * size)) ** 0.5
            convolution.weight = nn.Parameter(draw(*convolution.weight.shape, deviation=deviation))
            norm = nn.BatchNorm2d(outputs)
            nn.init.constant_(norm.weight, gain)
            return nn.Sequential(convolution, norm)

        layers = [layer(3, width, 7, 2, 1), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
        channels = width
        for stage, depth in enumerate(depths):
            for block in range(depth):
                inner, stride = width << stage, 2 if stage > 0 and block == 0 else 1
                main = nn.Sequential(
                    layer(channels, inner, 1, 1, 1),
                    nn.ReLU(inplace=True),
                    layer(inner, inner, 3, stride, 1),
                    nn.ReLU(inplace=True),
                    layer(inner, 4 * inner, 1, 1, 0.1),
                )
                shortcut = layer(channels, 4 * inner, 1, stride, 1) if block == 0 else nn.Identity()
                layers.append(Bottleneck(main, shortcut))
                channels = 4 * inner
        self.layers = nn.Sequential(*layers)
        self.head = nn.Parameter(draw(1000, channels, deviation=0.01))

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        with torch.autocast(images.device.type, torch.bfloat16):
            logits = functional.linear(self.layers(images).mean((2, 3)), self.head)
            return functional.cross_entropy(logits, labels)
