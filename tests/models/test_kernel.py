"""The fused kernel against PyTorch's own operations and autograd."""

import copy

import pytest
import torch

from nrd.core import native
from nrd.datamodules.abstraction import Abstraction
from nrd.models import kernel, load_dynamics
from nrd.models.dynamics import Architecture, Cache, Dynamics
from nrd.models.rowwise.scan import Scan, Shared

# No size is a multiple of a vector or a tile, and the lags outlast the window.
AWKWARD = Architecture(width=21, layers=3, heads=3, window=3, lags=4)
BATCH = 11


def random_model(architecture=AWKWARD):
    torch.manual_seed(0)
    roles = {"state": list("abcde"), "action": ["u", "v"], "context": ["c0"]}
    model = Dynamics(Abstraction.from_dict(roles), 20.0, architecture)
    model.token_scale.fit(torch.randn(9, 8) * 3 + 1)
    model.increment_scale.fit(torch.randn(9, 5) * 0.1)
    torch.nn.init.normal_(model.transformer.head.weight, std=0.2)
    return model


@pytest.fixture(params=["awkward", "hmmwv"])
def pair(request):
    eager = random_model() if request.param == "awkward" else load_dynamics("hmmwv")
    fused = copy.deepcopy(eager.requires_grad_(False)).fuse()
    assert fused.fused, "the tests need a C++ compiler"
    return eager, fused


def inputs(model, steps):
    """States, actions and context near the model's data."""
    torch.manual_seed(1)
    roles = model.abstraction
    tokens = model.token_scale.inverse(0.1 * torch.randn(BATCH, steps, model.sizes.inputs))
    return tokens.split([len(roles.state), len(roles.action), len(roles.context)], dim=-1)


def assert_close(ours, theirs, scale):
    torch.testing.assert_close(ours / scale, theirs / scale, atol=2e-4, rtol=1e-4)


def test_streaming_matches_with_rows_reset_at_different_times(pair):
    (eager, fused), caches = pair, [model.empty_cache(BATCH) for model in pair]
    for time, step in enumerate(zip(*(x.unbind(1) for x in inputs(eager, 24)), strict=True)):
        mask = torch.arange(BATCH) == time // 2
        with torch.no_grad():
            theirs, caches[0] = eager.step(*step, caches[0].reset(mask))
            ours, caches[1] = fused.step(*step, caches[1].reset(mask))
        assert_close(ours, theirs, eager.increment_scale.std)


@pytest.mark.parametrize("past", [1, 6, 20])
def test_rollouts_and_their_gradients_match(pair, past):
    states, actions, context = inputs(pair[0], 20)
    results = []
    for model in pair:
        model.requires_grad_(True)
        rolled = model.rollout(states[:, :past], actions, context[:, 0])
        both = torch.cat([rolled, model.one_step(states, actions, context)], dim=1)
        scaled = both / model.state_scale()[1]
        results.append([scaled, *torch.autograd.grad(scaled.sin().sum(), model.parameters())])
    for theirs, ours in zip(*results, strict=True):
        assert_close(ours, theirs, theirs.abs().max())


def test_a_diverged_row_stays_nan_and_harms_no_other(pair):
    model = pair[1]
    state, action, context = (x[:, 0].clone() for x in inputs(model, 1))
    clean, _ = model.step(state, action, context, model.empty_cache(BATCH))
    action[3] = torch.nan
    spoiled, cache = model.step(state, action, context, model.empty_cache(BATCH))
    assert spoiled.isnan().all(1).tolist() == [row == 3 for row in range(BATCH)]
    action[3] = inputs(model, 1)[1][3, 0]
    again, _ = model.step(state, action, context, cache.reset(torch.ones(BATCH, dtype=torch.bool)))
    assert torch.equal(again, clean)


def test_actions_get_their_gradient_from_a_fused_model_too(pair):
    states, actions, context = inputs(pair[0], 5)
    actions.requires_grad_()
    theirs, ours = (
        torch.autograd.grad(m.rollout(states[:, :1], actions, context[:, 0]).sum(), actions)[0]
        for m in pair
    )
    assert_close(ours, theirs, theirs.abs().max())


def test_a_compiled_step_has_the_gradients_of_autograd_through_resets(pair):
    (eager, fused), (states, actions, context) = pair, inputs(pair[0], 14)
    scale, weights = eager.increment_scale.std, torch.randn_like(states)
    given = states[:, 0].requires_grad_(), actions.requires_grad_()
    empty = fused.empty_cache(BATCH)

    def tables(cache):
        return Shared([fused.frozen_network, cache.tokens, *cache.rings])

    def step(_, carry, action, context):
        state, cache = fused.step(
            carry["state"], action, context, empty._replace(clock=carry["clock"])
        )
        return {"state": state, "clock": cache.clock}, {}

    def compiled(state, action, context, cache):
        carry = {"state": state, "clock": cache.clock}
        carry, _, rings = scan.differentiable(tables(cache), carry, [action, context])
        return carry["state"], Cache(carry["clock"], rings[0], rings[1:], cache.memory)

    carry, gradients = {"state": given[0], "clock": empty.clock}, []
    scan = Scan(step, tables(empty), carry, [actions[:, 0], context[:, 0]], differentiable=True)
    for advance in eager.step, compiled:
        state, cache, total = given[0], eager.empty_cache(BATCH), 0
        for time in range(14):
            cache = cache.reset(torch.arange(BATCH) == time)
            state, cache = advance(state, actions[:, time], context[:, 0], cache)
            total = total + (state / scale * weights[:, time]).sum()
        gradients.append(torch.autograd.grad(total, given))
    for theirs, ours in zip(*gradients, strict=True):
        assert_close(ours, theirs, theirs.abs().max())


def test_a_cache_of_another_batch_is_refused(pair):
    model = pair[1]
    with pytest.raises(ValueError, match="for 11 rows"):
        model.step(*(x[:, 0] for x in inputs(model, 1)), model.empty_cache(4))


def test_without_a_compiler_the_model_runs_unfused(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setenv("NRD_CACHE", str(tmp_path))
    monkeypatch.setattr(kernel, "library", kernel.library.__wrapped__)
    native.fall_back.cache_clear()
    model = random_model().fuse().fuse()
    assert not model.fused
    assert capsys.readouterr().err.count("need a C++ compiler") == 1
