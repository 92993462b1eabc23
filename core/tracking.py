"""Weights & Biases: offline unless asked, never prompting, and never in the way of a run."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from .console import notice


@dataclass(frozen=True)
class WandbSettings:
    mode: Literal["offline", "online", "disabled"] | None
    project: str
    entity: str | None
    group: str | None = None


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
        if self.mode == "disabled":
            return
        with self._guarded():
            study = "".join(c if c.isascii() and c.isalnum() else "-" for c in self.config["study"])
            self._started().log_artifact(path, name=f"{study}-{kind}", type=kind)

    def finish(self, exit_code: int) -> None:
        if self._run is not None:
            with self._guarded():
                self._run.finish(exit_code=exit_code)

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
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        os.environ.setdefault("WANDB_SILENT", "true")
        for name in ("WANDB_DATA_DIR", "WANDB_CACHE_DIR"):  # staged artifacts move with the run
            os.environ.setdefault(name, str(self.folder.resolve() / "wandb"))
        import wandb

        if self.mode == "online" and not has_api_key():
            notice("W&B has no API key, so it logs offline. Run `wandb login`, then `wandb sync`.")
            self.mode = "offline"
        self._run = wandb.init(
            dir=self.folder.resolve(),  # W&B's service may have been started elsewhere
            project=None if sweep_run() else self.settings.project,  # the agent has chosen
            entity=None if sweep_run() else self.settings.entity,
            group=self.group,
            config=dict(self.config),
            mode=self.mode,  # type: ignore[arg-type]
            settings=wandb.Settings(console="off", x_disable_stats=True),
        )
        return self._run


def has_api_key() -> bool:
    from requests.utils import get_netrc_auth

    host = os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")
    return bool(os.environ.get("WANDB_API_KEY") or get_netrc_auth(host))
