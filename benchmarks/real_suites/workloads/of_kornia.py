import kornia
import torch

torch.set_num_threads(1)
IMAGES = torch.rand(4, 3, 128, 128)


def time_grey():
    kornia.color.rgb_to_grayscale(IMAGES)


def time_blur():
    kornia.filters.gaussian_blur2d(IMAGES, (3, 3), (1.0, 1.0))
