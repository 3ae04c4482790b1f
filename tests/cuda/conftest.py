import os

import pytest
import torch

# Programs are forked from a server that has imported PyTorch, and so must not have started CUDA.
os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
# cuBLAS repeats its results only with a fixed workspace.
os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
# The graphs are tiny, and a pool of compilers would take longer to start than to work.
os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"


@pytest.fixture(scope="session", autouse=True)
def gpu():
    if not torch.cuda.is_available():
        why = f"these tests need a CUDA GPU, and PyTorch {torch.__version__} finds none"
        pytest.fail(why, pytrace=False)
