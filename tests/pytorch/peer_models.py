"""The models of peer_models.c in PyTorch."""

from collections import OrderedDict

from torch import nn


class ResidualBlock(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        self.downsample = nn.Identity()
        if stride > 1:
            self.downsample = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


def resnet18():
    layers = OrderedDict(
        conv1=nn.Conv2d(3, 64, 7, 2, 3, bias=False), bn1=nn.BatchNorm2d(64), relu=nn.ReLU(), pool=nn.MaxPool2d(3, 2, 1)
    )
    for stage, (inputs, outputs) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
        blocks = ResidualBlock(inputs, outputs, outputs // inputs), ResidualBlock(outputs, outputs, 1)
        layers[f"layer{stage}"] = nn.Sequential(*blocks)
    layers.update(avgpool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=nn.Linear(512, 1000))
    return nn.Sequential(layers)


def mlp():
    return nn.Sequential(nn.Linear(5, 7), nn.Tanh(), nn.Linear(7, 3))


# fmt: off
def signals():
    return nn.Sequential(
        nn.Conv1d(2, 6, 3, dilation=2, bias=False), nn.BatchNorm1d(6, eps=1e-3, momentum=0.3), nn.GELU("tanh"),
        nn.ZeroPad1d((1, 2)), nn.AvgPool1d(2, ceil_mode=True),
        nn.ConvTranspose1d(6, 4, 3, 2, output_padding=1, groups=2), nn.Softplus(), nn.LPPool1d(2, 2),
        nn.BatchNorm1d(4, affine=False, track_running_stats=False), nn.AdaptiveMaxPool1d(3), nn.Flatten(),
        nn.LogSoftmax(1))


def images():
    return nn.Sequential(
        nn.Conv2d(3, 8, (3, 2), padding=(1, 0)), nn.ReLU(), nn.MaxPool2d(2), ResidualBlock(8, 8, 1),
        ResidualBlock(8, 12, 2), nn.Upsample(scale_factor=2), nn.GroupNorm(3, 12), nn.SiLU(),
        nn.ConvTranspose2d(12, 4, 2), nn.LeakyReLU(0.2), nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(16, 5))


def volumes():
    return nn.Sequential(
        nn.Unflatten(1, (2, 4, 4, 4)), nn.Conv3d(2, 4, 2, groups=2), nn.Sigmoid(), nn.BatchNorm3d(4),
        nn.Hardtanh(-1, 1.5), nn.Identity(), nn.ConvTranspose3d(4, 2, (1, 2, 1)), nn.Softmax(1))


def tokens():
    return nn.Sequential(
        nn.Embedding(11, 6), nn.LayerNorm(6), nn.Linear(6, 4, bias=False), nn.LayerNorm((5, 4), bias=False),
        nn.Dropout(0))
# fmt: on
