import pytest

from nrd.app.cli import main


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """Gives the folder with a form of a shipped study."""
    done = {}

    def export(study, form):
        if (study, form) not in done:
            run = tmp_path_factory.mktemp("export") / study
            options = f"--from={study}", f"--out={run}", f"--format={form}", "--wandb.mode=disabled"
            assert main(["export", *options]) == 0
            done[study, form] = run / "export"
        return done[study, form]

    return export
