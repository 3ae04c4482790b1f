import subprocess
import sys

from race import MODELS, faster, ours

KERAS = "import os, sys; os.environ['KERAS_BACKEND'] = 'torch'; import keras; "
WRITE = KERAS + "keras.applications.ResNet152(weights=None).save(sys.argv[1])"
SUMMARY = KERAS + "keras.saving.load_model(sys.argv[1]).summary()"


def races():
    path = MODELS / "resnet152.keras"
    if not path.exists():  # 516 layers, in 243 MB
        MODELS.mkdir(parents=True, exist_ok=True)
        subprocess.run([sys.executable, "-c", WRITE, path], check=True)
    theirs = [sys.executable, "-c", SUMMARY, str(path)]
    yield faster("summary resnet152.keras", ours("summary", path), "load_model", theirs, 50, 32)
