"""Real models from the Hugging Face Hub. Its cache locks each file, so tests may share one."""

from pathlib import Path

import pytest

EXCUSE = "cannot download"


def download(repository, *names):
    """The folder that holds these files of a model. Skips the test if they cannot be had."""
    from huggingface_hub import hf_hub_download

    try:
        paths = [hf_hub_download(repository, name) for name in names]
    except (ImportError, TypeError):
        raise  # our fault, not the network's
    except Exception as error:
        cause = str(error).partition("\n")[0]
        pytest.skip(f"{EXCUSE} {repository}: {cause}")
    return Path(paths[0].removesuffix(names[0]))
