"""The output folder is new, or holds an unfinished run with the same settings."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

FORMAT_VERSION = 1
RECORD = "training.json"
COMPLETE = "complete"


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.checkpoints = self.path / "checkpoints"

    def check(self, settings: dict[str, Any]) -> None:
        if not self.path.exists() or not any(self.path.iterdir()):
            return
        record = self.path / RECORD
        earlier = json.loads(record.read_text(encoding="utf-8")) if record.exists() else None
        if earlier is None or earlier["finished"]:
            raise FileExistsError(
                f"{self.path} is not empty. Choose another output_dir, or delete it."
            )
        if changed := [
            name for name in settings if earlier["settings"].get(name) != settings[name]
        ]:
            raise FileExistsError(
                f"{self.path} holds an unfinished run with other {', '.join(changed)}. "
                "Repeat its call to resume it, or choose another output_dir."
            )

    def record(
        self, settings: dict[str, Any], history: list[dict[str, float]] | None = None
    ) -> None:
        """With ``history``, the run is finished and its checkpoints go."""
        record = {
            "format_version": FORMAT_VERSION,
            "settings": settings,
            "finished": history is not None,
        }
        self.path.mkdir(parents=True, exist_ok=True)
        draft = self.path / f"{RECORD}.part"
        draft.write_text(json.dumps(record | {"history": history}, indent=1), encoding="utf-8")
        draft.replace(self.path / RECORD)
        if history is not None:
            shutil.rmtree(self.checkpoints, ignore_errors=True)

    def mark_complete(self, step: int) -> None:
        (self.checkpoints / f"checkpoint-{step}" / COMPLETE).touch()

    def last_checkpoint(self) -> str | None:
        """A kill in the middle of saving leaves one without its mark."""
        complete = [mark.parent for mark in self.checkpoints.glob(f"checkpoint-*/{COMPLETE}")]
        last = max(complete, key=lambda folder: int(folder.name.split("-")[1]), default=None)
        return str(last) if last else None
