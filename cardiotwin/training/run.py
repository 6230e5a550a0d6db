"""From a cohort folder to a model file, for any network."""

from pathlib import Path

import torch

from cardiotwin.cohort.store import Cohort, open_cohort
from cardiotwin.errors import InputError
from cardiotwin.meta.trainer import CHECKPOINT, Recipe, Task, train
from cardiotwin.network.weights import load_model, save_model
from cardiotwin.training.clue_task import ClueTask
from cardiotwin.training.paper_task import PaperTask, paper_recipe
from cardiotwin.training.scar_task import ScarTask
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
    method: str = "meta",
    clues: bool = False,
) -> tuple[Path, dict[str, float]]:
    """The model's file, and its scores on the cohort's validation hearts.

    With `clues`, only the encoder of voltage and imaging is trained, for the model `start_from` or the shipped one.
    """
    cohort = open_cohort(cohort_folder)
    if not (cohort.training and cohort.validation):
        raise InputError(f"{cohort_folder}: has fewer than two patients. Add more with `cardiotwin cohort`.")
    if clues and method != "meta":
        raise InputError(f"--clues: {method} takes no voltage or imaging. Leave out --clues or --method.")
    if device == "cuda" and (clues or method != "meta"):
        raise InputError("--device cuda: this network trains on the CPU only. Leave --device out.")
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("--device cuda: torch finds no GPU. Install a CUDA build of torch, or use --device cpu.")
    if (folder / MODEL).exists() and not (folder / CHECKPOINT).exists():
        raise InputError(f"{folder}: holds a model that training would replace. Choose another folder.")
    task, recipe = _task(method, cohort, steps, seed)
    torch.manual_seed(seed)
    network = trained = task.build_model()
    start = load_model(start_from, network, method) if start_from or clues else None
    if clues:
        task, trained = ClueTask(cohort, start_from), network.clue_encoder
    folder.mkdir(parents=True, exist_ok=True)
    scores = train(task, trained.to(device), recipe, folder, workers)
    made_by = (
        f"cardiotwin cohort --out cohort --patients {len(cohort.training) + len(cohort.validation)} "
        f"--seed {cohort.seed}; cardiotwin train --cohort cohort --out run --steps {steps} --seed {seed} "
        f"--method {method}{' --clues' * clues}"
    )
    save_model(folder / MODEL, network.cpu(), made_by + (f" --start-from {start.version}" if start else ""), method)
    return folder / MODEL, scores


def _task(method: str, cohort: Cohort, steps: int, seed: int) -> tuple[Task, Recipe]:
    if method == "meta":
        return HeartTask(cohort), Recipe(steps, seed)
    if method == "pvh":
        return ScarTask(cohort), Recipe(steps, seed, episodes_per_step=2)
    training = cohort.training[:1] if method == "single-gru" else cohort.training
    return PaperTask(method, tuple(training), tuple(cohort.validation)), paper_recipe(steps, seed)
