"""What a twin says of itself."""

from dataclasses import dataclass

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Summary:
    """The content of `summary.json`."""

    method: str
    forecaster: str  # a key of `FORECASTERS`
    held_out_lat_mae_ms: float | None  # each pacing site forecast from the others; None for one site
    held_out_block_lat_mae_ms: float | None  # for one site: each block of its points forecast from the rest
    recordings: list[dict[str, str | int | float | bool | None]]
    interval_widening: float
    time_zero_known: bool
    warnings: list[str]
    notes: list[str]  # what was inferred from the input
    seconds: dict[str, float]
    input_sha256: dict[str, str]
    model_version: str | None
    cardiotwin_version: str
    solver_calls: int = 0  # beats simulated for the fit to all recordings
    duration_assumed: bool | None = None  # no recovery was recorded; None in a twin that did not say
    format_version: int = FORMAT_VERSION

    @property
    def headline(self) -> str:
        if self.held_out_lat_mae_ms is not None:
            return f"Held-out error: {self.held_out_lat_mae_ms:.1f} ms (each pacing site forecast from the others)"
        if self.held_out_block_lat_mae_ms is not None:
            return (
                f"Held-out error: {self.held_out_block_lat_mae_ms:.1f} ms within the one pacing site's map "
                "(blocks of points held out; beats from new sites will be less accurate)"
            )
        return "Held-out error: unknown (too few paced points to hold any out)"
