"""`streamfuse configmaps`: a model of any size, as Kubernetes objects for the chart."""

import sys
from pathlib import Path
from typing import Annotated

import typer

# A ConfigMap holds 1 MiB.
PART_BYTES = 1_000_000


def configmaps(
    model: Annotated[Path, typer.Option(help="A model from `streamfuse fit`.")],
    key: Annotated[
        str | None,
        typer.Option("--name", help="Its key in the chart's `models`, if it is for some streams."),
    ] = None,
) -> None:
    """Print a large model as ConfigMaps, for `kubectl apply --server-side -f -`."""
    import msgspec

    from streamfuse.model.format import Model

    loaded = Model.load(model)
    # Named by content, so that no pod can meet the parts of two models.
    parts, labels = loaded.parts(PART_BYTES), {"streamfuse-model": (id := loaded.id)}
    name = f"streamfuse-model-{id}"
    items = [
        {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": f"{name}-{number}", "labels": labels},
            "immutable": True,
            "binaryData": {file: content},
        }
        for number, (file, content) in enumerate(parts.items())
    ]
    print(msgspec.json.encode({"apiVersion": "v1", "kind": "List", "items": items}).decode())
    at = f"models.{key}" if key else "model"
    print(f"Give helm: --set {at}.configMap={name},{at}.parts={len(parts)}", file=sys.stderr)
