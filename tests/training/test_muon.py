import torch

from labelwright.training.optimiser import orthogonalised


def test_singular_values_are_evened_out_and_directions_kept():
    random = torch.Generator().manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(16, 80, generator=random), full_matrices=False)
    evened = left.T @ orthogonalised(left * torch.logspace(0, -2, 16) @ right) @ right.T
    torch.testing.assert_close(evened, torch.diag(evened.diag()), atol=1e-2, rtol=0)
    assert 0.6 < evened.diag().min() < evened.diag().max() < 1.3


def test_no_gradient_makes_no_update():
    assert not orthogonalised(torch.zeros(4, 8)).any()
