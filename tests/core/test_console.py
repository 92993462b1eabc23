from types import SimpleNamespace

from nrd.core import console


def test_the_estimate_leaves_out_the_time_to_start(monkeypatch, capsys):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(console, "time", SimpleNamespace(monotonic=lambda: clock.now))
    with console.progress("Training", 101) as advance:
        for seconds in [35, *[3] * 7]:
            clock.now += seconds
            advance()
    first, second = capsys.readouterr().err.splitlines()
    assert "left" not in first and f"8/101, {93 * 3 / 60:.1f} min left" in second
