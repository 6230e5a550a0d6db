"""Trains the paper's four networks on the nine training settings."""

from pathlib import Path

import torch

from cardiotwin.files import atomic_file
from cardiotwin.meta.trainer import train
from cardiotwin.network.weights import save_model
from cardiotwin.records import save_record
from cardiotwin.training.paper_task import PaperTask, paper_recipe
from cardiotwin.validation.cardiac.settings import TRAINING, VALIDATION, Setting, training_beats

STEPS = {"meta-gru": 3000, "global-gru": 3000, "instance-gru": 3000, "single-gru": 1000}


def train_network(variant: str, folder: Path, steps: int | None = None, workers: int | None = None) -> Path:
    """Resumes from what `folder` holds. Returns the model's file."""
    steps = steps or STEPS[variant]
    settings = TRAINING[:1] if variant == "single-gru" else TRAINING
    task = PaperTask(variant, _stored(settings, folder), _stored(VALIDATION, folder), published=True)
    torch.manual_seed(0)
    network = task.build_model()
    (folder / variant).mkdir(exist_ok=True)
    train(task, network, paper_recipe(steps, seed=0), folder / variant, workers)
    path = folder / f"{variant}.safetensors"
    save_model(path, network, f"cardiotwin validate cardiac --train --steps {steps}", variant)
    return path


def _stored(settings: list[Setting], folder: Path) -> tuple[Path, ...]:
    paths = tuple(folder / f"{setting.name}.npz" for setting in settings)
    for setting, path in zip(settings, paths, strict=True):
        if not path.exists():
            with atomic_file(path) as temporary:
                save_record(temporary, training_beats(setting))
    return paths
