"""Exact splits and trustworthy metrics for session-based recommendation, on Spark."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sessrec_spark.errors import InputError
from sessrec_spark.version import __version__

if TYPE_CHECKING:
    from sessrec_spark.api import score, summarize
    from sessrec_spark.metrics.kernel import rank_metrics, target_ranks
    from sessrec_spark.models.plugin import AdaptiveModel

__all__ = [
    "AdaptiveModel",
    "InputError",
    "__version__",
    "rank_metrics",
    "score",
    "summarize",
    "target_ranks",
]

# Loaded on first use, so that --help and the NumPy kernel do not wait for PySpark.
_HOMES = {
    "AdaptiveModel": "models.plugin",
    "rank_metrics": "metrics.kernel",
    "score": "api",
    "summarize": "api",
    "target_ranks": "metrics.kernel",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
