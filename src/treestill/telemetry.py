"""Opting out of the telemetry of third-party libraries."""

import os

OPT_OUT_VARIABLES = {
    "ORT_DISABLE_TELEMETRY": "1",  # onnxruntime/Privacy.md
    "RAY_USAGE_STATS_ENABLED": "0",  # ray/_common/usage/usage_lib.py
    "HF_HUB_DISABLE_TELEMETRY": "1",  # huggingface_hub/constants.py
}


def disable_telemetry() -> None:
    """Set each opt-out variable that the user has not set.

    The libraries read the variables when they are imported or initialized. Importing `treestill`
    calls this function, so it precedes those imports in every process, including Ray's workers.
    """
    for name, value in OPT_OUT_VARIABLES.items():
        if not os.environ.get(name):
            os.environ[name] = value
