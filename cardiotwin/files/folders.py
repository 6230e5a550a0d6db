"""Finding files whatever their letter case, among the litter that operating systems leave."""

import unicodedata
from pathlib import Path

from cardiotwin.errors import InputError
from cardiotwin.files.guard import listing


def folded(name: str) -> str:
    """The same for names that differ only in case, in the kind of space, or in how macOS stores accents."""
    return unicodedata.normalize("NFKC", name).casefold()


def is_litter(path: Path) -> bool:
    return path.name.startswith(("._", "~$", ".~lock")) or path.name.lower() in {
        ".ds_store",
        "thumbs.db",
        "desktop.ini",
    }


def visible_entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith(".") and not is_litter(path))


def find_entry(folder: Path, *names: str) -> Path | None:
    wanted = {folded(name) for name in names}
    found = [path for path in sorted(folder.iterdir()) if folded(path.name) in wanted]
    if len(found) > 1:
        raise InputError(f"{folder}: holds {listing(path.name for path in found)}. Keep only one of them.")
    return found[0] if found else None


def beside(path: Path, suffix: str) -> Path:
    """The file of the same name with another extension, in whatever case it exists."""
    return find_entry(path.parent, path.stem + suffix) or path.with_suffix(suffix)
