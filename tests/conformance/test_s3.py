"""s3:// against MinIO, a real server; and the mock and the cases of settings against botocore."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import botocore.exceptions
import botocore.session
import numpy as np
import pytest
from aws_settings import ADDRESSES, CONFIG, CREDENTIALS, PROFILES, write_files
from botocore.config import Config
from helpers import FIXTURES, NETWORK, output, refusal, report, run, tensors, write_arrays
from mock_s3 import KEY_ID, KEYS, SECRET, MockS3
from servers import clean_env

ODD_NAMES = ["step=100", "a b+c", "é 100%25", "<&'\">?#", "~*(x)!,;@$:[]"]


def use_only(patch, variables):
    """botocore then sees none of this machine's settings."""
    for name in NETWORK:
        patch.delenv(name, raising=False)
    for name, value in {**variables, "AWS_EC2_METADATA_DISABLED": "true"}.items():
        patch.setenv(name, value)


def client_of(endpoint, folder, service="s3", secret=SECRET):
    with pytest.MonkeyPatch.context() as patch:
        use_only(patch, clean_env(folder, **{**KEYS, "AWS_SECRET_ACCESS_KEY": secret}))
        config = Config(retries={"total_max_attempts": 1}, max_pool_connections=8)
        session = botocore.session.Session()
        return session.create_client(service, "us-east-1", endpoint_url=endpoint, config=config)


def make_bucket(client, process):
    """As soon as the server is up."""
    deadline = time.monotonic() + 120
    while True:
        try:
            return client.create_bucket(Bucket="bucket")
        except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
            assert process.poll() is None, "MinIO has ended; see minio.log"
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    program = shutil.which("minio", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    assert program, "install MinIO; make environment does where there is micromamba or conda"
    folder = tmp_path_factory.mktemp("minio")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    env = clean_env(folder, MINIO_ROOT_USER=KEY_ID, MINIO_ROOT_PASSWORD=SECRET)
    env |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    command = [program, "server", "--address", address, folder / "data"]
    with (folder / "minio.log").open("w") as log:
        process = subprocess.Popen(command, env=env, stdout=log, stderr=log)
    try:
        client = client_of(f"http://{address}", folder)
        make_bucket(client, process)
        yield client
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def env(minio, tmp_path):
    return clean_env(tmp_path, **KEYS, AWS_ENDPOINT_URL=minio.meta.endpoint_url)


def upload(minio, folder, prefix, bucket="bucket"):
    def put(path):
        key = f"{prefix}/{path.relative_to(folder)}"
        minio.put_object(Bucket=bucket, Key=key, Body=path.read_bytes())

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(put, filter(Path.is_file, folder.rglob("*"))))
    return f"s3://{bucket}/{prefix}"


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        ("packed/awq4", ""),
        ("deepspeed/stage2_bf16_3", "/"),
        ("megatron/core_0_21", ""),
        ("gguf", "/split-00001-of-00003.gguf"),
        ("onnx", "/external.onnx"),
    ],
)
def test_objects_read_as_their_files_do(minio, env, folder, name):
    source = upload(minio, FIXTURES / folder, folder) + name
    for command in ("summary", "stats"):
        remote = json.dumps(report(command, source, env=env)["tensors"])
        local = json.dumps(report(command, f"{FIXTURES / folder}{name}")["tensors"])
        assert remote.replace("s3://bucket", str(FIXTURES)) == local


@pytest.mark.parametrize("name", ODD_NAMES)
def test_keys_that_need_escaping(minio, env, tmp_path, name):
    weight = np.random.default_rng(0).normal(size=(300, 300)).astype(np.float32)
    path = write_arrays(tmp_path / "run" / name / f"{name}.safetensors", {"w": weight})
    folder = upload(minio, tmp_path / "run", name)
    for source in (folder, f"{folder}/{name}/", f"{folder}/{name}/{name}.safetensors"):
        assert output("show", source, "w", env=env) == output("show", path, "w")


def test_a_listing_of_several_pages(minio, env, tmp_path):
    folder = tmp_path / "many"
    folder.mkdir()
    for number in range(1100):
        np.save(folder / f"a={number} +.npy", np.full(2, number, np.float32))
    source = upload(minio, folder, "many")
    assert minio.list_objects_v2(Bucket="bucket", Prefix="many/")["IsTruncated"]
    found = report("stats", source, env=env)["tensors"]
    assert len(found) == 1100 and found == report("stats", folder)["tensors"]


def test_an_object_in_parts_and_its_successor(minio, env, tmp_path):
    """The ETag of such an object is no hash of it."""
    for name in ("first", "later"):
        path = write_arrays(tmp_path / "w.safetensors", {name: np.arange(1 << 20)})
        data, cut = path.read_bytes(), 5 << 20
        where = {"Bucket": "bucket", "Key": "parts/w.safetensors"}
        where["UploadId"] = minio.create_multipart_upload(**where)["UploadId"]
        parts = [
            {"PartNumber": n, "ETag": minio.upload_part(**where, PartNumber=n, Body=body)["ETag"]}
            for n, body in [(1, data[:cut]), (2, data[cut:])]
        ]
        minio.complete_multipart_upload(**where, MultipartUpload={"Parts": parts})
        assert (
            report("stats", "s3://bucket/parts", env=env)["tensors"]
            == (report("stats", path)["tensors"])
        )


def test_a_temporary_key(minio, env, tmp_path):
    source = upload(minio, FIXTURES / "packed" / "nf4", "temporary")
    sts = client_of(minio.meta.endpoint_url, tmp_path, "sts")
    key = sts.assume_role(RoleArn="arn:aws:iam::0:role/any", RoleSessionName="test")["Credentials"]
    env |= {
        "AWS_ACCESS_KEY_ID": key["AccessKeyId"],
        "AWS_SECRET_ACCESS_KEY": key["SecretAccessKey"],
    }
    assert tensors(source, env={**env, "AWS_SESSION_TOKEN": key["SessionToken"]})
    assert "session token" in refusal("summary", source, env={**env, "AWS_SESSION_TOKEN": "old"})


def test_a_public_bucket_that_cannot_be_listed(minio, env):
    minio.create_bucket(Bucket="public")
    rule = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject"}
    policy = {"Version": "2012-10-17", "Statement": [{**rule, "Resource": "arn:aws:s3:::public/*"}]}
    minio.put_bucket_policy(Bucket="public", Policy=json.dumps(policy))
    folder = FIXTURES / "packed" / "gptq4-v1"
    source = upload(minio, folder, "m", "public")
    env["AWS_ACCESS_KEY_ID"] = ""
    expected = report("stats", folder)["tensors"]
    for way in (f"{source}/model.safetensors", f"{minio.meta.endpoint_url}/public/m/"):
        assert report("stats", way, env=env)["tensors"] == expected
    assert "listing is denied without a key" in refusal("summary", source, env=env)


def test_a_presigned_url(minio, env, tmp_path):
    path = write_arrays(tmp_path / "a" / "model 1+.safetensors", {"w": np.arange(1 << 18)})
    upload(minio, path.parent, "signed")
    where = {"Bucket": "bucket", "Key": f"signed/{path.name}"}
    result = run("show", minio.generate_presigned_url("get_object", where), "w", env=env)
    assert (result.stdout, result.stderr) == (output("show", path, "w"), "")


@pytest.mark.parametrize(
    ("source", "variables", "words"),
    [
        ("s3://absent/a.pt", {}, "no such bucket"),
        ("s3://bucket/absent", {}, "no such file or folder"),
        ("s3://bucket/a.pt", {"AWS_ACCESS_KEY_ID": "unknown"}, "does not know the key"),
        ("s3://bucket/a.pt", {"AWS_SECRET_ACCESS_KEY": "wrong"}, "the secret does not fit"),
        ("s3://bucket/a.pt", {"AWS_ACCESS_KEY_ID": ""}, "denied without a key"),
    ],
)
def test_refusals(env, source, variables, words):
    assert words in refusal("summary", source, env={**env, **variables})


def test_the_mock_answers_botocore_as_minio_does(minio, tmp_path):
    folder = tmp_path / "buckets" / "bucket" / "alike"
    for name in ODD_NAMES:
        write_arrays(folder / name / name, {"w": (1,)})
        write_arrays(folder / f"{name}.x", {"w": (2,)})
    upload(minio, folder, "alike")

    def seen_by(client, **options):
        pages = client.get_paginator("list_objects_v2").paginate(
            Bucket="bucket", Prefix="alike/", MaxKeys=3, **options
        )
        whole = pages.build_full_result()
        keys = [(each["Key"], each["Size"]) for each in whole["Contents"]]
        ranges = [client.get_object(Bucket="bucket", Key=key, Range="bytes=3-9") for key, _ in keys]
        return keys, whole.get("CommonPrefixes"), [each["Body"].read() for each in ranges]

    with MockS3(tmp_path / "buckets") as mock:
        for options in ({}, {"Delimiter": "/"}):
            assert seen_by(client_of(mock.origin, tmp_path), **options) == seen_by(minio, **options)
        with pytest.raises(botocore.exceptions.ClientError, match="SignatureDoesNotMatch"):
            seen_by(client_of(mock.origin, tmp_path, secret="wrong"))


@pytest.mark.parametrize(("variables", "key_id", "region"), PROFILES)
def test_botocore_reads_profiles_as_we_expect(tmp_path, monkeypatch, variables, key_id, region):
    env = clean_env(tmp_path, **variables)
    write_files(env, CONFIG, CREDENTIALS)
    use_only(monkeypatch, env)
    session = botocore.session.Session()
    assert session.get_credentials().access_key == key_id
    assert (session.get_config_variable("region") or "us-east-1") == region


@pytest.mark.parametrize(("name", "variables", "lines", "address"), ADDRESSES)
def test_botocore_would_send_where_we_do(tmp_path, monkeypatch, name, variables, lines, address):
    """Its request is stopped before it is sent."""
    env = clean_env(tmp_path, **KEYS, **variables)
    write_files(env, f"[default]\n{lines}\n")
    use_only(monkeypatch, {**env, "AWS_S3_US_EAST_1_REGIONAL_ENDPOINT": "regional"})
    session = botocore.session.Session()
    client = session.create_client("s3", session.get_config_variable("region") or "us-east-1")

    def stop(request, **_):
        raise LookupError(request.url)

    client.meta.events.register("before-sign.s3", stop)
    with pytest.raises(LookupError) as stopped:
        client.get_object(Bucket=name, Key="w")
    assert stopped.value.args == (f"https://{address}/w",)
