import torch

from nrd.models.soap import Soap


def test_soap_finds_the_least_squares_fit_of_nearly_collinear_inputs_where_adam_does_not():
    inputs = torch.randn(200, 1) + 0.01 * torch.randn(200, 4)
    targets = inputs @ torch.tensor([[1.0, -1.0, 0.5, 0.0], [0.0, 1.0, -1.0, 0.3]]).T
    exact = torch.linalg.lstsq(inputs, targets).solution.T

    def distance(kind):
        weight = torch.zeros(2, 4, requires_grad=True)
        optimiser = kind([weight], lr=0.03)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 300)
        for _ in range(300):
            optimiser.zero_grad()
            (inputs @ weight.T - targets).square().mean().backward()
            optimiser.step()
            schedule.step()
        return (weight - exact).norm()

    assert distance(Soap) < 0.01 and distance(torch.optim.Adam) > 0.5
