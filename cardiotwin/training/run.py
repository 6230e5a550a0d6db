"""From a cohort folder to a model file."""

from pathlib import Path

import torch

from cardiotwin.cohort.store import open_cohort
from cardiotwin.errors import InputError
from cardiotwin.meta.trainer import CHECKPOINT, Recipe, train
from cardiotwin.network.weights import load_model, save_model
from cardiotwin.training.task import HeartTask

MODEL = "model.safetensors"


def train_model(
    cohort_folder: Path,
    folder: Path,
    steps: int,
    seed: int = 0,
    start_from: Path | None = None,
    device: str = "cpu",
    workers: int | None = None,
) -> tuple[Path, dict[str, float]]:
    """The model's file, and its scores on the cohort's validation hearts."""
    cohort = open_cohort(cohort_folder)
    if not (cohort.training and cohort.validation):
        raise InputError(f"{cohort_folder}: has fewer than two patients. Add more with `cardiotwin cohort`.")
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("--device cuda: torch finds no GPU. Install a CUDA build of torch, or use --device cpu.")
    if (folder / MODEL).exists() and not (folder / CHECKPOINT).exists():
        raise InputError(f"{folder}: holds a model that training would replace. Choose another folder.")
    task = HeartTask(cohort)
    torch.manual_seed(seed)
    start = load_model(start_from) if start_from else None
    network = start.network if start else task.build_model()
    folder.mkdir(parents=True, exist_ok=True)
    scores = train(task, network.to(device), Recipe(steps, seed), folder, workers)
    made_by = (
        f"cardiotwin cohort --out cohort --patients {len(cohort.training) + len(cohort.validation)} "
        f"--seed {cohort.seed}; cardiotwin train --cohort cohort --out run --steps {steps} --seed {seed}"
    )
    save_model(folder / MODEL, network.cpu(), made_by + (f" --start-from {start.version}" if start else ""))
    return folder / MODEL, scores
