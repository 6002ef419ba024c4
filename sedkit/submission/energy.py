"""Measuring energy with codecarbon, which stays offline."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from sedkit.core.errors import InputError


def can_measure(wanted: bool | None) -> bool:
    installed = find_spec("codecarbon") is not None
    if wanted and not installed:
        raise InputError("energy: needs codecarbon. Install sedkit[energy], or set it to false.")
    return installed and wanted is not False


class Meter:
    """The kWh that the whole machine uses for each task. codecarbon's tables go into `folder`."""

    def __init__(self, folder: Path, enabled: bool) -> None:
        self.folder, self.enabled = folder, enabled
        self.kwh: dict[str, float] = {}

    @contextmanager
    def measuring(self, task: str) -> Iterator[None]:
        """Only the first time that a task is done counts."""
        if not self.enabled or task in self.kwh:
            yield
            return
        from codecarbon import OfflineEmissionsTracker
        from codecarbon.output_methods.base_output import OutputMethod

        logging.getLogger("codecarbon").setLevel(logging.CRITICAL)
        # Each way to a server is closed by name, since a user's codecarbon config may open it.
        tracker = OfflineEmissionsTracker(
            project_name=task,
            output_methods=[OutputMethod.CSV],
            output_handlers=[],
            emissions_endpoint=None,
            electricitymaps_api_token="",
            output_dir=str(self.folder),
            output_file=f"{self.folder.name}.energy_{task}.csv",
            allow_multiple_runs=True,
            log_level="critical",
        )
        tracker.start()
        try:
            yield
        finally:
            tracker.stop()
        if data := getattr(tracker, "final_emissions_data", None):
            self.kwh[task] = float(f"{data.energy_consumed:.4g}")
