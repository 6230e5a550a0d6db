"""Model files: safetensors, with the format's version and the commands that made the weights."""

from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file

from cardiotwin.errors import InputError
from cardiotwin.files import atomic_file
from cardiotwin.network.model import MetaModel

SHIPPED = Path(__file__).with_name("meta.safetensors")
FORMAT_VERSION = 1


@dataclass(frozen=True)
class TrainedModel:
    network: MetaModel
    version: str  # the start of the file's SHA-256


def save_model(path: Path, network: MetaModel, made_by: str) -> None:
    with atomic_file(path) as temporary:
        save_file(network.state_dict(), temporary, {"format_version": str(FORMAT_VERSION), "made_by": made_by})


def load_model(path: Path = SHIPPED) -> TrainedModel:
    network = MetaModel()
    try:
        with safe_open(path, "pt") as file:
            version = int(file.metadata()["format_version"])
        if version > FORMAT_VERSION:
            raise InputError(f"{path}: is a model of format {version}, from a newer release. Upgrade cardiotwin.")
        network.load_state_dict(load_file(path))
    except (OSError, SafetensorError, LookupError, TypeError, RuntimeError) as error:
        raise InputError(
            f"{path}: is not a readable model. Give the model.safetensors of `cardiotwin train`."
        ) from error
    return TrainedModel(network.eval(), sha256(path.read_bytes()).hexdigest()[:12])
