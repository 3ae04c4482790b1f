"""A folder or an archive is what its own files say it is, and nothing is left out in silence."""

import json
import os
import shutil
import tarfile
import zipfile

import numpy as np
import pytest
from helpers import ROOT, capped, output, refusal, report, run, tensors, values, write_arrays

FIXTURES = ROOT / "tests" / "fixtures"
MODEL = "model.safetensors"


def lay_out(folder, *names):
    """Each file's tensor has as many elements as its place in the list, from 1."""
    for size, name in enumerate(names, 1):
        write_arrays(folder / name, {"w": np.full(size, size, np.float32)})
    return folder


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def sizes(source, *arguments):
    return {path: row["shape"][0] for path, row in tensors(source, *arguments).items()}


def doubts(source):
    return report("summary", source).get("doubts", [])


def left_out(source):
    """The first word of each doubt, which is a path, from the source on."""
    return sorted(
        doubt["message"].split()[0].removeprefix(f"{source}/") for doubt in doubts(source)
    )


def test_modules_json(tmp_path):
    lay_out(tmp_path, MODEL, f"2_Dense/{MODEL}", "2_Dense/pytorch_model.bin", "onnx/model.onnx")
    kinds = {"": "Transformer", "1_Pooling": "Pooling", "2_Dense": "Dense"}
    write_json(tmp_path / "modules.json", [{"path": p, "type": f"a.{t}"} for p, t in kinds.items()])
    assert sizes(tmp_path) == {"w": 1, "2_Dense.w": 2}
    assert "2_Dense: Dense (2)" in output("tree", tmp_path)
    assert left_out(tmp_path) == ["2_Dense/pytorch_model.bin", "onnx/model.onnx"]
    (tmp_path / MODEL).unlink()
    assert sizes(tmp_path) == {"w": 4, "2_Dense.w": 2}
    shutil.rmtree(tmp_path / "2_Dense")
    assert "lists '2_Dense'" in doubts(tmp_path)[0]["message"]


def test_a_pipeline_has_the_parts_that_it_lists(tmp_path):
    lay_out(tmp_path, *(f"{n}/{MODEL}" for n in ("unet", "vae", "vae_1_0", "checker")), "all.ckpt")
    index = {name: ["diffusers", "Net"] for name in ("unet", "vae")}
    index |= {"checker": [None, None], "scheduler": ["diffusers", "DDIMScheduler"]}
    write_json(tmp_path / "model_index.json", index)
    assert sizes(tmp_path) == {"unet.w": 1, "vae.w": 2}
    assert left_out(tmp_path) == ["all.ckpt", f"checker/{MODEL}", f"vae_1_0/{MODEL}"]
    assert values(tmp_path, "vae_1_0.w[1:]").tolist() == [3, 3]
    assert sizes(tmp_path, "vae_1*") == {"vae_1_0.w": 3}
    assert sizes(tmp_path, "*.w") == {"unet.w": 1, "vae.w": 2}


@pytest.mark.parametrize("name", ["tuned.safetensors", "inner/tuned.safetensors"])
def test_a_config_names_the_weights(tmp_path, name):
    lay_out(tmp_path, MODEL, name)
    write_json(tmp_path / "config.json", {"transformers_weights": name})
    assert (sizes(tmp_path), left_out(tmp_path)) == ({"w": 2}, [MODEL])
    write_json(tmp_path / "config.json", {"transformers_weights": f"../{tmp_path.name}/{name}"})
    assert sizes(tmp_path) == {"w": 1}
    assert "transformers_weights" in report("info", tmp_path)["mismatches"][0]


@pytest.mark.parametrize(
    "names",
    [
        "checkpoint-1000/ checkpoint-500/ checkpoint-900/",
        "final/ checkpoint-1000/ checkpoints/step_5/",
        "tuned/ checkpoint-1000/ original/",
        "global_step20/ global_step3/",
        "2000/ 1000/",
        "v2/ v1/",
        "2025-02-01_09-00-00/ 2025-01-30_23-59-10/",
        "net_20250201.pt net_20240101.pt",
        "model_100k.pt model_20k.pt",
        "cat.safetensors cat-000001.safetensors cat-000002.safetensors",
        "sd-pruned.safetensors sd-pruned-emaonly.safetensors",
        "model_best.pth.tar last.pth.tar checkpoint-3.pth.tar",
        "pytorch/ onnx/",
        "model_best.pt model_1.pt model_2.pt",
        "net_g_latest.pth net_g_5000.pth",
        "latest_net_G.pth 5_net_G.pth 10_net_G.pth",
        "unet/ unet_ema/ unet-old/",
        "fp32/ fp16/ int8/",
        "logs/version_10/checkpoints/last.ckpt logs/version_9/checkpoints/a.ckpt",
        "best.pt last.pt epoch10.pt",
        "last.ckpt epoch=3-step=40-val_loss=0.25.ckpt epoch=4-step=50-val_loss=0.21.ckpt",
        "model_000200.pt model_000030.pt",
        "G_12000.pth G_4000.pth",
        "llama-Q8_0.gguf llama-Q4_K_M.gguf llama-UD-IQ2_XXS.gguf",
        "decoder_model.onnx decoder_model_merged.onnx decoder_with_past_model_q4f16.onnx",
        f"{MODEL} original/consolidated.00.pth a/b/c/d/extra.pt tf_model.h5 flax_model.msgpack",
        f"export/{MODEL} a/b/c/{MODEL}",
        f"a/b/c/d/e/f/{MODEL}",
    ],
)
def test_of_alternatives_one_opens_and_the_rest_are_named(tmp_path, names):
    names = [name + MODEL if name.endswith("/") else name for name in names.split()]
    lay_out(tmp_path, *names)
    assert (sizes(tmp_path), left_out(tmp_path)) == ({"w": 1}, sorted(names[1:]))


@pytest.mark.parametrize(
    "names",
    [
        "encoder/ decoder/",
        "text_encoder/ text_encoder_2/",
        "0/ 1/ 2/",
        "encoder/ onnx/",
        "2_Dense/ 3_Dense/",
        "part-000001.pt part-000002.pt",
        "actor_2025-01-30.pt critic_2025-01-30.pt",
        "rank_00/ rank_01/",
        "q1.pt q2.pt actor.pt",
        "step_100_rank_0.pt step_100_rank_1.pt",
        "resnet18.pth resnet50.pth",
        "layer_01-model_00.pt layer_03-model_00.pt",
        "llama-Q8_0.gguf mmproj-f16.gguf",
        "deep/er/still/actor/ deep/er/still/critic/",
    ],
)
def test_other_siblings_are_parts(tmp_path, names):
    names = [name + MODEL if name.endswith("/") else name for name in names.split()]
    assert sorted(sizes(lay_out(tmp_path, *names)).values()) == list(range(1, len(names) + 1))
    assert not doubts(tmp_path)


def test_a_run_and_its_training_state(tmp_path):
    state = ["optimizer.pt", "scheduler.pt", "rng_state_0.pth", "training_args.bin"]
    for step in (5, 10):
        lay_out(tmp_path / f"checkpoint-{step}", *state[: step // 5 + 2], MODEL)
    assert (sizes(tmp_path), left_out(tmp_path)) == ({"w": 5}, [f"checkpoint-5/{MODEL}"])
    assert [len(values(tmp_path, f"checkpoint-{step}.w")) for step in (5, 10)] == [4, 5]
    assert not run("tree", tmp_path / "checkpoint-10").stderr
    (note,) = report("info", tmp_path / "checkpoint-10")["notes"]
    assert all(name in note for name in state)
    lay_out(tmp_path / "plain", "net.pt", "optimizer.pt")
    assert (sizes(tmp_path / "plain"), doubts(tmp_path / "plain")) == ({"w": 1}, [])
    assert values(tmp_path / "plain", "optimizer.w").tolist() == [2, 2]
    assert sizes(lay_out(tmp_path / "only", "optimizer.pt")) == {"w": 1}


def test_revisions_are_never_added_up(tmp_path):
    repository = tmp_path / "models--a--b"
    snapshots = lay_out(repository / "snapshots", f"aa/{MODEL}", f"bb/{MODEL}", f"cc/{MODEL}")
    for name, time in ("aa", 1), ("bb", 3), ("cc", 2):
        os.utime(snapshots / name, (time, time))
    assert sizes(repository) == sizes(snapshots) == {"w": 2}
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("aa")
    assert sizes(tmp_path) == sizes(repository) == sizes(snapshots) == {"w": 1}
    assert left_out(snapshots) == [f"bb/{MODEL}", f"cc/{MODEL}"]
    (snapshots / "aa" / MODEL).unlink()
    assert "aa is the current revision, but has no weights" in run("tree", repository).stderr
    lay_out(tmp_path, f"models--a--c/snapshots/aa/{MODEL}")
    assert "2 folders in it hold models" in refusal("tree", tmp_path)


def test_links_do_not_multiply_a_model(tmp_path):
    lay_out(tmp_path, f"net/{MODEL}")
    (tmp_path / "same").symlink_to("net")
    (tmp_path / "self").symlink_to(".")
    (tmp_path / "net" / "up").symlink_to("..")
    assert (sizes(tmp_path), doubts(tmp_path)) == ({"w": 1}, [])


def test_a_pipeline_whose_list_cannot_be_read_is_in_doubt(tmp_path):
    lay_out(tmp_path, f"vae/{MODEL}", f"other/{MODEL}")
    (tmp_path / "model_index.json").write_text('{"vae": ["diffusers", "V"],}')
    assert left_out(tmp_path) == ["model_index.json"]
    assert "trailing comma" in output("info", tmp_path)


def test_a_link_to_a_file_is_no_second_model(tmp_path):
    lay_out(tmp_path, "run7.pt")
    (tmp_path / "current.pt").symlink_to("run7.pt")
    assert (sizes(tmp_path), doubts(tmp_path)) == ({"w": 1}, [])
    assert values(tmp_path, "run7.w") == values(tmp_path, "current.w") == [1]


@pytest.mark.parametrize("name", ["training_state.pt", "adam_state.pt"])
def test_other_names_of_a_trainers_state_are_checked(tmp_path, name):
    write_arrays(lay_out(tmp_path, MODEL) / name, {"exp_avg": np.float32([1, np.inf])})
    assert "exp_avg" in output("check", tmp_path, status=1)


@pytest.mark.parametrize(("name", "step"), [("m.zip", "name m.zip"), ("m.pt.xz", "unpack it")])
def test_a_folder_with_only_an_archive_gives_the_next_step(tmp_path, name, step):
    assert step in refusal("tree", lay_out(tmp_path, name))


def test_the_search_is_bounded(tmp_path):
    lay_out(tmp_path, "d/" * 40 + MODEL)
    assert "limit of 32 levels" in refusal("tree", tmp_path)
    lay_out(tmp_path, f"net/{MODEL}")
    assert "not searched" in doubts(tmp_path)[0]["message"]
    with zipfile.ZipFile(tmp_path / "large.zip", "w") as archive:
        for i in range(26000):
            archive.writestr(f"data/{i}", "")
        archive.write(tmp_path / "net" / MODEL, f"net/{MODEL}")
    assert "limit of 50,000 entries" in doubts(tmp_path / "large.zip")[0]["message"]


@pytest.mark.parametrize("total", [2, 5])
def test_an_index_that_matches_nothing_gives_way(tmp_path, total):
    for i in (1, 2):
        write_arrays(tmp_path / f"model-{i:05}-of-00002.safetensors", {f"t{i}": (i,)})
    places = {f"old{i}": f"model-{i:05}-of-{total:05}.safetensors" for i in range(1, total + 1)}
    index = tmp_path / "model.safetensors.index.json"
    write_json(index, {"weight_map": places})
    for source in (tmp_path, index, tmp_path / "model-00002-of-00002.safetensors"):
        assert sizes(source) == {"t1": 1, "t2": 2}
    assert "so it is ignored" in report("info", tmp_path)["mismatches"][0]
    assert not doubts(tmp_path)
    (tmp_path / "model-00002-of-00002.safetensors").unlink()
    assert run("summary", tmp_path, status=2).stderr


def test_an_index_of_other_tensors_in_some_of_the_shards(tmp_path):
    for i in (1, 2, 3):
        write_arrays(tmp_path / f"model-{i:05}-of-00003.safetensors", {f"t{i}": (i,)})
    places = {"old": "model-00002-of-00003.safetensors"}
    write_json(tmp_path / "model.safetensors.index.json", {"weight_map": places})
    assert sizes(tmp_path) == {"t1": 1, "t2": 2, "t3": 3}
    (tmp_path / "model-00003-of-00003.safetensors").unlink()
    assert "this shard is missing" in run("summary", tmp_path, status=2).stderr


def test_an_index_leaves_out_only_what_it_does_not_list(tmp_path):
    for name in ("a", "b", "model-00001-of-00003"):
        write_arrays(tmp_path / f"{name}.safetensors", {name: (1,)})
    places = {name: f"{name}.safetensors" for name in "ab"}
    write_json(tmp_path / "model.safetensors.index.json", {"weight_map": places})
    assert list(tensors(tmp_path)) == ["a", "b"]
    assert left_out(tmp_path) == ["model-00001-of-00003.safetensors"]


def pack(folder, path, kind, top="."):
    if kind in (tarfile.PAX_FORMAT, tarfile.GNU_FORMAT) and path.suffix != ".zip":
        with tarfile.open(path, "w", format=kind) as archive:
            archive.add(folder, top)
        return path
    with zipfile.ZipFile(path, "w", kind) as archive:
        for file in sorted(folder.rglob("*")):
            archive.write(file, f"{top}/{file.relative_to(folder)}")
    return path


ARCHIVES = [
    ("m.nemo", tarfile.PAX_FORMAT),
    ("m.tar", tarfile.GNU_FORMAT),
    ("m.zip", zipfile.ZIP_STORED),
    ("m.zip", zipfile.ZIP_DEFLATED),
]


@pytest.mark.parametrize(("name", "kind"), ARCHIVES)
@pytest.mark.parametrize("folder", ["pytorch/sharded", "pytorch/fsdp", "packed/nf4"])
def test_an_archive_opens_as_its_folder_does(tmp_path, folder, name, kind):
    archive = pack(FIXTURES / folder, tmp_path / name, kind, "long" * 30)
    assert report("stats", archive)["tensors"] == report("stats", FIXTURES / folder)["tensors"]
    assert report("summary", archive)["totals"] == report("summary", FIXTURES / folder)["totals"]


@pytest.mark.parametrize(("name", "kind"), ARCHIVES)
def test_paths_lead_into_an_archive(tmp_path, name, kind):
    folder = lay_out(tmp_path / "in", "other.pt")
    shutil.copy(ROOT / "data" / "digits.pt", folder / "model.pt")
    np.save(folder / "mean.npy", np.zeros(3))
    archive = pack(folder, tmp_path / name, kind)
    assert not run("diff", archive, ROOT / "data" / "digits.pt").returncode
    assert left_out(archive) == ["mean.npy", "other.pt"]
    assert sizes(archive / "other.pt") == {"w": 1}
    assert "no such file in the archive" in refusal("tree", archive / "absent.pt")
    assert run("export", archive / "other.pt", "w", "-o", archive, status=2).stderr


def test_links_in_an_archive_stay_inside_it(tmp_path):
    folder = lay_out(tmp_path / "in", "blobs/1")
    (folder / "net").mkdir()
    link = folder / "net" / MODEL
    link.symlink_to("../blobs/1")
    assert sizes(pack(folder, tmp_path / "m.tar", tarfile.GNU_FORMAT)) == {"w": 1}
    for target in (folder / "blobs" / "1", "../../in/blobs/1", MODEL):
        link.unlink()
        link.symlink_to(target)
        archive = pack(folder, tmp_path / "m.tar", tarfile.PAX_FORMAT)
        assert "no such file in the archive" in refusal("tree", archive)


@pytest.mark.parametrize("kind", [tarfile.DIRTYPE, tarfile.LNKTYPE])
def test_a_folder_or_hard_link_with_a_size_hides_no_member(tmp_path, kind):
    folder = lay_out(tmp_path / "in", MODEL)
    with tarfile.open(tmp_path / "m.tar", "w") as archive:
        member = tarfile.TarInfo("first")
        member.type, member.size, member.linkname = kind, 4096, "absent"
        archive.addfile(member)
        archive.add(folder / MODEL, MODEL)
    assert sizes(tmp_path / "m.tar") == {"w": 1}


def test_archives_that_are_cut_short_empty_or_nested(tmp_path):
    write_arrays(tmp_path / "in" / "weights", {"w": (5000,)})
    archive = pack(tmp_path / "in", tmp_path / "m.tar", tarfile.PAX_FORMAT)
    assert sizes(archive) == {"w": 5000}
    archive.write_bytes(archive.read_bytes()[:9000])
    assert "the archive is cut short" in run("tree", archive, status=2).stderr
    folder = tmp_path / "in"
    for level in range(4):
        (tmp_path / str(level)).mkdir()
        pack(folder, tmp_path / str(level) / "m.nemo", tarfile.PAX_FORMAT)
        folder = tmp_path / str(level)
    assert sizes(tmp_path / "2") == {"w": 5000}
    assert "limit of 3 archives" in refusal("tree", tmp_path / "3")
    (tmp_path / "in" / "notes.txt").touch()
    archive = pack(tmp_path / "in", tmp_path / "m.zip", zipfile.ZIP_STORED)
    assert "no weights in this archive" in refusal("tree", archive)


def test_links_do_not_multiply_archives_without_end(tmp_path):
    (tmp_path / "0").mkdir()
    (tmp_path / "0" / "notes.txt").touch()
    for level in range(1, 4):
        folder = tmp_path / str(level)
        folder.mkdir()
        archive = pack(tmp_path / str(level - 1), folder / "inner", tarfile.GNU_FORMAT)
        for number in range(300):
            (folder / f"part{number}").mkdir()
            (folder / f"part{number}" / "model.pt").symlink_to("../inner")
    assert "limit of 64 archives" in refusal("tree", archive, preexec_fn=capped)


def test_a_checkpoint_in_an_archive_is_checked_whole(tmp_path):
    folder = lay_out(tmp_path / "in" / "checkpoint-2", MODEL)
    log = [{"step": 1, "loss": 2.5}, {"step": 2, "loss": float("nan")}]
    write_json(folder / "trainer_state.json", {"global_step": 2, "log_history": log})
    write_arrays(folder / "optimizer.pt", {"exp_avg": np.float32([1, np.inf])})
    for source in (folder.parent, pack(folder.parent, tmp_path / "m.zip", zipfile.ZIP_DEFLATED)):
        found = output("check", source, status=1)
        assert "trainer_state.json" in found
        assert "exp_avg" in found


def test_folders_of_other_formats_are_left_out_by_name(tmp_path):
    lay_out(tmp_path, MODEL, "jax/_CHECKPOINT_METADATA", "jax/d/manifest.ocdbt", "set/data.pkl")
    assert left_out(tmp_path) == ["jax"]
    assert "no weights in this folder" in refusal("tree", tmp_path / "set")
