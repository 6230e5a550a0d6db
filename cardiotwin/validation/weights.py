"""Trains a model by its recipe, and keeps the result in half precision."""

import json
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any, Protocol

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn

from cardiotwin.errors import InputError
from cardiotwin.files import atomic_file
from cardiotwin.meta.trainer import Recipe, Task, train

SHIPPED = Path(__file__).with_name("shipped")
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Job(Task, Protocol):
    """One model of one experiment. Its data are made on first use."""

    @property
    def recipe(self) -> Recipe: ...


def recipe(steps: int, learning_rate: float, weight_decay: float = 0.03) -> Recipe:
    """An episode here already holds every task, so it makes a whole step."""
    return Recipe(steps, 0, 1, learning_rate, min(100, steps), weight_decay=weight_decay, checkpoint_every=500)


def train_model(job: Job, settings: Recipe, folder: Path, path: Path) -> None:
    """Resumes from the checkpoint in `folder`, and writes the finished weights to `path`."""
    torch.manual_seed(settings.seed)
    model = job.build_model().to(DEVICE)
    folder.mkdir(parents=True, exist_ok=True)
    start = time.process_time()
    torch.set_flush_denormal(True)  # unlit pixels' probabilities underflow, and that is slow
    try:
        train(job, model, settings, folder, workers=1)
    finally:
        torch.set_flush_denormal(False)
    print(f"{path.stem}: {settings.steps:,} steps done after {time.process_time() - start:.0f} s of CPU time")
    tensors = {name: value.half().cpu().contiguous() for name, value in model.state_dict().items()}
    with atomic_file(path) as temporary:
        temporary.write_bytes(save(tensors, {"recipe": json.dumps(asdict(settings))}))


def load_model(job: Job, path: Path) -> Any:
    model: nn.Module = job.build_model()
    try:
        model.load_state_dict(load_file(path))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise InputError(f"{path}: is missing, or is not this model's weights. Make it with --train.") from error
    return model.eval()
