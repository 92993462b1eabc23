import torch

from nrd.models.soap import Soap


def test_soap_finds_the_least_squares_fit_of_nearly_collinear_inputs():
    inputs = torch.randn(200, 1) + 0.1 * torch.randn(200, 4)
    targets = inputs @ torch.randn(4, 2) + 0.01 * torch.randn(200, 2)
    weight = torch.zeros(2, 4, requires_grad=True)
    optimiser = Soap([weight], lr=0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 600)
    for _ in range(600):
        optimiser.zero_grad()
        (inputs @ weight.T - targets).square().mean().backward()
        optimiser.step()
        schedule.step()
    exact = torch.linalg.lstsq(inputs, targets).solution.T
    torch.testing.assert_close(weight.detach(), exact, atol=1e-3, rtol=0)


def test_soap_beats_adam_where_the_answer_lies_in_small_differences():
    inputs = torch.randn(200, 1) + 0.03 * torch.randn(200, 6)  # like six wheels' speeds
    targets = 30 * (inputs[:, :3] - inputs[:, 3:])

    def final_loss(kind, rate):
        weight = torch.zeros(3, 6, requires_grad=True)
        optimiser = kind([weight], lr=rate)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 600)
        for _ in range(600):
            optimiser.zero_grad()
            (loss := (inputs @ weight.T - targets).square().mean()).backward()
            optimiser.step()
            schedule.step()
        return loss.item()

    adam = min(final_loss(torch.optim.Adam, rate) for rate in (0.1, 1, 10, 100))
    assert final_loss(Soap, 3) < adam / 100
