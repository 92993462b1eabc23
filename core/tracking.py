"""Weights & Biases: offline unless asked, never prompting, and never in the way of a run."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from .code import map_files
from .console import notice
from .files import write_bytes

PRIVATE: dict[str, Any] = {
    "host": "nrd",
    "console": "off",
    "disable_code": True,
    "disable_git": True,
    "x_disable_machine_info": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}
"""A run folder is passed on, so W&B is told nothing of the machine, its user or its packages."""


@dataclass(frozen=True)
class WandbSettings:
    """A study's `wandb` section."""

    mode: Literal["offline", "online", "disabled"] | None
    project: str
    entity: str | None
    group: str | None = None
    artifacts: bool = False


def sweep_run() -> str | None:
    """The id of the run that a W&B sweep agent has started this process for."""
    return os.environ.get("WANDB_RUN_ID") if os.environ.get("WANDB_SWEEP_ID") else None


class Tracker:
    """One W&B run per command, started on first use. Each stage has a step axis of its own."""

    def __init__(self, folder: Path, settings: WandbSettings, config: Mapping[str, Any]) -> None:
        self.folder, self.settings, self.config = folder, settings, config
        usual = "online" if sweep_run() else "offline"  # an agent waits for the results
        self.mode = settings.mode or os.environ.get("WANDB_MODE") or usual
        self.group = settings.group or config["study"]
        self._run: Any = None
        self._axes: set[str] = set()

    def log(self, stage: str, step: int, values: Mapping[str, Any]) -> None:
        """Log values at a step of a stage's own axis."""
        if self.mode == "disabled":
            return
        with self._guarded():
            run = self._started()
            if stage not in self._axes:
                self._axes.add(stage)
                run.define_metric(f"{stage}/*", step_metric=f"{stage}/step")
            run.log({f"{stage}/{key}": value for key, value in {**values, "step": step}.items()})

    def log_results(
        self,
        metrics: Mapping[str, float],
        tables: Mapping[str, Sequence[Mapping[str, Any]]],
        images: Mapping[str, Any],
    ) -> None:
        """Log a report's figures, tables and pictures."""
        if self.mode == "disabled":
            return
        with self._guarded():
            import wandb

            self._started()
            values: dict[str, Any] = {name: wandb.Image(image) for name, image in images.items()}
            for name, rows in tables.items():
                columns = list({key: None for row in rows for key in row})
                cells = [[row.get(key) for key in columns] for row in rows]
                values[f"{name}_table"] = wandb.Table(columns=list(columns), data=cells)
            self.log("report", 0, {**metrics, **values})

    def log_artifact(self, kind: str, path: Path) -> None:
        """Log a dataset, model or policy, if `wandb.artifacts` asks for that."""
        if self.mode == "disabled" or not self.settings.artifacts:
            return
        with self._guarded():
            run = self._started()
            if self.mode == "online":
                study = re.sub(r"[^A-Za-z0-9]", "-", self.config["study"])
                run.log_artifact(path, name=f"{study}-{kind}", type=kind)
                return
            # An offline artifact is held by its absolute path. A run's files move with it.
            for file in filter(Path.is_file, path.iterdir()) if path.is_dir() else [path]:
                write_bytes(Path(run.dir, kind, file.name), file.read_bytes())
            run.save(Path(run.dir, kind, "*"), base_path=run.dir, policy="end")

    def finish(self, exit_code: int) -> None:
        """End the W&B run, if one was started."""
        if self._run is not None:
            with self._guarded():
                folder = Path(self._run.dir).parent
                self._run.finish(exit_code=exit_code)
                shutil.rmtree(folder / "logs", ignore_errors=True)  # full of this machine's paths
                for link in folder.parent.glob("debug*.log"):
                    link.unlink()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            notice(f"Going on without W&B: {error}")
            self.mode = "disabled"

    def _started(self) -> Any:
        if self._run is not None:
            return self._run
        _quieten()
        import wandb

        if self.mode == "online" and not has_api_key():
            notice("W&B has no API key, so it logs offline. Run `wandb login`, then `wandb sync`.")
            self.mode = "offline"
        self._run = wandb.init(
            dir=self.folder.resolve(),  # W&B's service may have been started elsewhere
            project=None if sweep_run() else self.settings.project,  # the agent has chosen
            entity=None if sweep_run() else self.settings.entity,
            group=self.group,
            config=map_files(dict(self.config), _without_folders),
            mode=self.mode,  # type: ignore[arg-type]
            settings=wandb.Settings(**PRIVATE),
        )
        return self._run


def _without_folders(file: Path) -> Path:
    return Path(file.name) if file.is_absolute() else file


def _quieten() -> None:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    os.environ.setdefault("WANDB_SILENT", "true")


def has_api_key() -> bool:
    """Whether W&B finds credentials for its server. It neither prompts nor connects."""
    _quieten()
    import wandb
    from wandb.sdk import wandb_setup
    from wandb.sdk.lib import wbauth

    # Not `wandb.login`, which rewrites the user's settings, and says no under WANDB_MODE=offline.
    host = wandb_setup.singleton().settings.base_url
    try:
        found = wbauth.authenticate_session(
            host=host, source="nrd", prompt=False, update_session=False
        )
    except wandb.errors.AuthenticationError:  # a key of the wrong form
        return False
    return found is not None
