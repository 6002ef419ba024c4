"""From a network's raw scores to final scores and events. No torch."""

from sedkit.postprocess.settings import PostProcessing

__all__ = ["PostProcessing"]
