"""Each CPU-optimized layer against the native torch layer."""

import pytest
import torch
from saraug.learning.kernels.convolutions import Conv3x3, FirstConv, LastConv
from saraug.learning.kernels.native import convert_to_native_layers
from saraug.learning.kernels.pooling import MaxPool, select_pooling_kernels
from saraug.learning.networks import resnet18
from torch.nn import functional


@pytest.mark.parametrize("stride", [1, 2])
def test_conv3x3_with_2x2_output_matches_torch(stride):
    layer, maps = Conv3x3(5, 7, stride), torch.randn(3, 5, 2 * stride, 2 * stride, requires_grad=True)
    actual, expected, output_gradient = (
        layer(maps),
        functional.conv2d(maps, layer.weight, None, stride, 1),
        torch.randn(3, 7, 2, 2),
    )
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(output, (maps, layer.weight), output_gradient) for output in (actual, expected))
    )


@pytest.mark.parametrize("size", [4, 6])
def test_last_conv_matches_torch(size):
    layer, maps = LastConv(5, 7, 4), torch.randn(3, 5, size, size)
    torch.testing.assert_close(layer(maps), functional.conv2d(maps, layer.weight, layer.bias))


@pytest.mark.parametrize("shape", [(3, 1, 1), (5, 1, 0), (7, 2, 3), (6, 2, 2)])
@pytest.mark.parametrize("size", [(16, 16), (21, 18)])
def test_first_conv_input_gradient_matches_torch(shape, size):
    layer, images = FirstConv(5, *shape).requires_grad_(False), torch.randn(2, 1, *size, requires_grad=True)
    actual, expected = layer(images), functional.conv2d(images, layer.weight, layer.bias, *shape[1:])
    output_gradient = torch.randn_like(actual)
    torch.testing.assert_close(*(torch.autograd.grad(output, images, output_gradient) for output in (actual, expected)))


@pytest.mark.parametrize(
    ("size", "ceil_mode", "rectify", "dtype"),
    [
        (2, False, False, torch.bfloat16),
        (2, False, True, torch.float32),
        (3, True, True, torch.bfloat16),
        (4, True, False, torch.float32),
    ],
)
def test_max_pool_is_bit_identical_to_torch(size, ceil_mode, rectify, dtype):
    torch.manual_seed(0)
    for shape in ((12, 12), (13, 10), (4, 7)):
        # Few levels, so that there are ties, and windows with nothing positive.
        maps = (torch.randint(-6, 3, (3, 18, *shape)) * 0.37).to(dtype).requires_grad_()
        actual = MaxPool(size, ceil_mode, rectify)(maps)
        expected = functional.max_pool2d(maps.relu() if rectify else maps, size, ceil_mode=ceil_mode)
        output_gradient = torch.randn_like(expected)
        assert torch.equal(actual, expected)
        assert torch.equal(*(torch.autograd.grad(output, maps, output_gradient)[0] for output in (actual, expected)))


@pytest.mark.parametrize("crop_px", [64, 41])
def test_frozen_resnet_matches_native_logits_and_input_gradients(crop_px):
    torch.manual_seed(0)
    network = resnet18.build_network(4, crop_px, 0.3).double().to(memory_format=torch.channels_last).eval()
    for norm in (layer for layer in network.modules() if isinstance(layer, torch.nn.BatchNorm2d)):
        for values in (norm.weight.data, norm.bias.data, norm.running_mean):
            values.normal_()
        norm.running_var.uniform_(0.5, 2)
    images = torch.rand(2, 1, crop_px, crop_px).double().requires_grad_()
    expected = convert_to_native_layers(network)(images)
    actual = network.requires_grad_(False)(images)
    torch.testing.assert_close(actual, expected)
    gradients = (torch.autograd.grad(output[:, 0].sum(), images) for output in (actual, expected))
    torch.testing.assert_close(*gradients, rtol=1e-5, atol=1e-5)


def test_compiled_pooling_is_selected_only_for_long_training_runs():
    layer, maps = MaxPool(), torch.rand(1, 18, 4, 4, requires_grad=True)
    for passes, is_compiled in ((100, False), (100_000, True)):
        select_pooling_kernels(layer, passes)
        assert ("Compiled" in layer(maps).grad_fn.name()) == is_compiled
