#!/bin/sh
# environment.sh DIR: make a Python environment with the real libraries and the linters.
# One that is there already gets the requirements that have changed.
set -eu
folder=$1 scripts=$(dirname "$0")
requirements=$scripts/../tests/requirements.txt
cmp -s "$requirements" "$folder/requirements.txt" && exec "$scripts/converter.sh" "$folder/bin/python"

conda=$("$scripts/deps.sh" conda || true)
# conda-forge has PyTorch without CUDA: a few hundred MB, where PyPI's takes several GB.
# timm needs torchvision, which has to come from the same place as PyTorch.
from_conda() {
    "$conda" "$1" -q -y -p "$folder" -c conda-forge python=3.12 pip 'pytorch-cpu=2.13' \
        'torchvision=*=cpu*' 'llama.cpp=*=cpu*' minio-server
}

if [ -f "$folder/requirements.txt" ]; then
    echo "Updating the Python environment in $folder"
    folder=$(cd "$folder" && pwd -P)
    if [ -d "$folder/conda-meta" ] && [ -n "$conda" ]; then from_conda install; fi
elif [ -n "$conda" ]; then
    echo "Making a Python environment in $folder"
    rm -rf "$folder"
    mkdir -p "$folder" && folder=$(cd "$folder" && pwd) && rmdir "$folder"
    from_conda create
else
    echo "Making a Python environment in $folder"
    rm -rf "$folder"
    "$scripts/deps.sh" install venv
    python3 -m venv "$folder"
    "$folder/bin/python" -m pip install -q torch torchvision
fi
# `attach --inject` needs a newer Python than PyTorch has there.
if [ -d "$folder/conda-meta" ] && [ -n "$conda" ] && [ ! -d "$folder/newer" ]; then
    "$conda" create -q -y -p "$folder/newer" -c conda-forge python=3.14
fi
"$folder/bin/python" -m pip install -q -r "$requirements"
"$scripts/converter.sh" "$folder/bin/python"
cp "$requirements" "$folder/requirements.txt"
