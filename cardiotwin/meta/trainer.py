"""Episodic training that resumes from checkpoints. Episode n depends on the seed and n alone."""

import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters
from tqdm import tqdm

from cardiotwin.errors import InputError
from cardiotwin.files import atomic_file
from cardiotwin.workers import local_workers

CHECKPOINT = "checkpoint.safetensors"
CHECKPOINT_EVERY = 50  # steps
VALIDATIONS = 5


class Task(Protocol):
    """One whose loss changes as training goes on may add `begin(step, steps)`, which precedes each episode."""

    def build_model(self) -> Any: ...

    def loss(self, model: Any, rng: np.random.Generator) -> Tensor:
        """Draws one episode."""

    def validate(self, model: Any) -> dict[str, float]: ...


@dataclass(frozen=True)
class Recipe:
    steps: int
    seed: int = 0
    episodes_per_step: int = 4
    learning_rate: float = 3e-3
    warm_up_steps: int = 40
    largest_gradient: float = 5.0  # norm, per episode
    weight_decay: float = 0.03  # of the hidden layers
    checkpoint_every: int = CHECKPOINT_EVERY

    def rate(self, step: int) -> float:
        """Rises, holds, and falls to nothing over the last 60%."""
        return self.learning_rate * min((step + 1) / self.warm_up_steps, 1, (1 - step / self.steps) / 0.6)


def train(task: Task, model: nn.Module, recipe: Recipe, folder: Path, workers: int | None = None) -> dict[str, float]:
    """Trains `model` in place, on its device, from the checkpoint in `folder` if any. Returns the last validation."""
    optimisers = _optimisers(model, recipe.weight_decay)
    first_step = _restore(folder / CHECKPOINT, model, optimisers, recipe) if (folder / CHECKPOINT).exists() else 0
    parameters = list(model.parameters())
    losses, scores = [], {}
    with _gradient_source(task, model, recipe, workers) as gradients:
        progress = tqdm(range(first_step, recipe.steps), "training", recipe.steps, initial=first_step, disable=None)
        for step in progress:
            episodes = range(step * recipe.episodes_per_step, (step + 1) * recipe.episodes_per_step)
            step_losses, vectors = zip(*gradients(episodes), strict=True)
            losses += step_losses
            mean = torch.from_numpy(np.mean(vectors, axis=0)).to(parameters[0].device)
            for parameter, gradient in zip(parameters, mean.split([p.numel() for p in parameters]), strict=True):
                parameter.grad = gradient.view_as(parameter)
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = recipe.rate(step)
                optimiser.step()
            done = step + 1
            if done % recipe.checkpoint_every == 0 or done == recipe.steps:
                _save(folder / CHECKPOINT, model, optimisers, recipe, done)
                due = done == recipe.steps or done % max(recipe.steps // VALIDATIONS, 500) < recipe.checkpoint_every
                scores = task.validate(model) if due else {}
                entry = {"step": done, "loss": float(np.nanmean(losses))} | scores
                with (folder / "log.jsonl").open("a") as log:
                    print(json.dumps({name: round(value, 4) for name, value in entry.items()}), file=log)
                progress.set_postfix(loss=entry["loss"])
                losses = []
    return scores or task.validate(model)


def _optimisers(model: nn.Module, weight_decay: float = Recipe.weight_decay) -> list[torch.optim.Optimizer]:
    """Muon for the hidden layers' matrices, Adam for the rest."""
    hidden = [p for p in model.parameters() if p.ndim == 2 and min(p.shape) >= 16]
    rest = [p for p in model.parameters() if all(p is not matrix for matrix in hidden)]
    return [
        torch.optim.Muon(hidden, weight_decay=weight_decay, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam(rest, betas=(0.9, 0.98), fused=True),
    ]


def _gradient(task: Task, model: nn.Module, recipe: Recipe, episode: int) -> tuple[float, np.ndarray]:
    rng = np.random.default_rng([recipe.seed, episode])
    torch.manual_seed(rng.integers(2**31))
    if hasattr(task, "begin"):
        task.begin(episode // recipe.episodes_per_step, recipe.steps)
    loss = task.loss(model, rng)
    parts = torch.autograd.grad(loss, list(model.parameters()), allow_unused=True, materialize_grads=True)
    gradient = torch.cat([part.ravel() for part in parts]).detach()
    norm = gradient.norm()
    if not norm.isfinite():  # stopping would not help: a resumed run meets the same episode
        warnings.warn(f"episode {episode} has no finite gradient and is skipped", stacklevel=1)
        gradient, norm = torch.zeros_like(gradient), torch.zeros_like(norm)
    return loss.item(), (gradient / (norm / recipe.largest_gradient).clamp(min=1)).cpu().numpy()


_worker: list[Any] = []


def _start_worker(task: Task, recipe: Recipe) -> None:
    torch.set_flush_denormal(True)
    _worker[:] = task, task.build_model(), recipe


def _worker_gradient(weights: np.ndarray, episode: int) -> tuple[float, np.ndarray]:
    task, model, recipe = _worker
    vector_to_parameters(torch.from_numpy(weights), model.parameters())
    return _gradient(task, model, recipe, episode)


@contextmanager
def _gradient_source(
    task: Task, model: nn.Module, recipe: Recipe, workers: int | None
) -> Iterator[Callable[[range], Iterator[tuple[float, np.ndarray]]]]:
    """Episodes are too small to share between threads, so on a CPU each process takes whole ones."""
    if workers == 1 or next(model.parameters()).device.type != "cpu":
        yield lambda episodes: map(partial(_gradient, task, model, recipe), episodes)
        return
    count = min(workers or torch.get_num_threads(), recipe.episodes_per_step)
    with local_workers(count, _start_worker, (task, recipe)) as pool:
        yield lambda episodes: pool.map(
            partial(_worker_gradient, parameters_to_vector(model.parameters()).detach().numpy()), episodes
        )


def _save(path: Path, model: nn.Module, optimisers: list[torch.optim.Optimizer], recipe: Recipe, step: int) -> None:
    tensors = {f"model/{name}": value for name, value in model.state_dict().items()}
    for index, optimiser in enumerate(optimisers):
        for parameter, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{index}/{parameter}/{name}": value for name, value in state.items()}
    with atomic_file(path) as temporary:
        temporary.write_bytes(save(tensors, {"step": str(step), "recipe": json.dumps(asdict(recipe))}))


def _restore(path: Path, model: nn.Module, optimisers: list[torch.optim.Optimizer], recipe: Recipe) -> int:
    weights: dict[str, Tensor] = {}
    states: list[dict[int, dict[str, Tensor]]] = [{} for _ in optimisers]
    try:
        with safe_open(path, "pt") as file:
            step, seed = int(file.metadata()["step"]), json.loads(file.metadata()["recipe"])["seed"]
            for key in file.keys():  # noqa: SIM118 - not a dict
                owner, *place, name = key.split("/")
                target = weights if owner == "model" else states[int(owner)].setdefault(int(place[0]), {})
                target[name] = file.get_tensor(key)
        model.load_state_dict(weights)
    except (SafetensorError, LookupError, TypeError, RuntimeError) as error:
        raise InputError(f"{path}: is not a checkpoint of this model. Train into another folder.") from error
    if seed != recipe.seed:
        raise InputError(f"{path}: was trained with seed {seed}. Pass that seed, or train into another folder.")
    if step > recipe.steps:
        raise InputError(f"{path}: is already at step {step}. Ask for at least that many, or use another folder.")
    for optimiser, state in zip(optimisers, states, strict=True):
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return step
