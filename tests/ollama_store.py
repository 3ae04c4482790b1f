"""Writes a store as Ollama does: a manifest for each name, and blobs under their digests."""

import hashlib
import json


def blob(store, content):
    digest = hashlib.sha256(content).hexdigest()
    (store / "blobs").mkdir(parents=True, exist_ok=True)
    (store / "blobs" / f"sha256-{digest}").write_bytes(content)
    return {"digest": f"sha256:{digest}", "size": len(content)}


def layer(store, kind, content, **more):
    return {"mediaType": f"application/vnd.ollama.image.{kind}", **blob(store, content), **more}


def pull(store, path, layers):
    """`path` is HOST/NAMESPACE/MODEL/TAG, or MODEL/TAG in the library."""
    path = path if path.count("/") == 3 else f"registry.ollama.ai/library/{path}"
    manifest = store / "manifests" / path
    manifest.parent.mkdir(parents=True, exist_ok=True)
    config = {"mediaType": "application/vnd.docker.container.image.v1+json", **blob(store, b"{}")}
    manifest.write_text(json.dumps({"schemaVersion": 2, "config": config, "layers": layers}))
    return manifest
