"""Model files: safetensors, with the format's version, the method and the commands that made the weights."""

from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Generic, TypeVar

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import nn

from cardiotwin.errors import InputError
from cardiotwin.files import atomic_file

FORMAT_VERSION = 2

Network = TypeVar("Network", bound=nn.Module)


@dataclass(frozen=True)
class TrainedModel(Generic[Network]):
    network: Network
    version: str  # the start of the file's SHA-256


def shipped(method: str) -> Path:
    return Path(__file__).parents[1] / ("network" if method == "meta" else "rivals") / f"{method}.safetensors"


def save_model(path: Path, network: nn.Module, made_by: str, method: str) -> None:
    """Half precision serves all but `meta`, whose weights include the constants of a linear solve."""
    weights = {name: value if method == "meta" else value.half() for name, value in network.state_dict().items()}
    with atomic_file(path) as temporary:
        temporary.write_bytes(
            save(weights, {"format_version": str(FORMAT_VERSION), "made_by": made_by, "method": method})
        )


def load_model(path: Path | None, network: Network, method: str) -> TrainedModel[Network]:
    """Fills `network` from the file, or with the shipped weights of its method."""
    path = path or shipped(method)
    try:
        with safe_open(path, "pt") as file:
            version, made_for = int(file.metadata()["format_version"]), file.metadata().get("method", "meta")
        if version > FORMAT_VERSION:
            raise InputError(f"{path}: is a model of format {version}, from a newer release. Upgrade cardiotwin.")
        if made_for != method:
            raise InputError(f"{path}: is a model for {made_for}, not {method}. Pass --method {made_for}.")
        # Format 1 has no encoder of voltage and imaging, and an untrained one changes nothing.
        added = {name: value for name, value in network.state_dict().items() if name.startswith("clue_encoder.")}
        network.load_state_dict((added if version == 1 else {}) | load_file(path))
    except (OSError, SafetensorError, LookupError, TypeError, RuntimeError) as error:
        raise InputError(
            f"{path}: is not a readable model. Give the model.safetensors of `cardiotwin train`."
        ) from error
    return TrainedModel(network.eval(), sha256(path.read_bytes()).hexdigest()[:12])
