"""s3:// against a mock. Every test has a proxy on loopback for https, so none can reach AWS."""

import contextlib
import itertools
import json
import ssl
import subprocess
import tarfile

import numpy as np
import pytest
from aws_settings import ADDRESSES, CONFIG, CREDENTIALS, PROFILES, keys_of, write_files
from helpers import FIXTURES, output, refusal, report, run, tensors, write_arrays
from mock_s3 import KEY_ID, KEYS, SECRET, MockS3, element, fault, is_listing, listing, signer
from servers import Reply, clean_env, status

WEIGHT = np.arange(3000 * 256, dtype=np.float32).reshape(-1, 256)
FILE = "s3://bucket/w.safetensors"
HOSTS = [
    *(
        f"{star}s3.{region}.amazonaws.com"
        for star in ("", "*.")
        for region in ("us-east-1", "eu-west-2")
    ),
    "*.s3.cn-north-1.amazonaws.com.cn",
    "*.s3-fips.dualstack.us-east-1.amazonaws.com",
    "*.s3.example.test",
    "s3.example.test",
]


class Proxy(MockS3):
    """Takes CONNECT for any host, and then answers in its place."""

    def _serve(self, client):
        with contextlib.suppress(OSError), client.makefile("rb", buffering=0) as lines:
            while lines.readline().strip():
                pass
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        super()._serve(client)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "aws.pem"
    names = ",".join(f"DNS:{host}" for host in HOSTS)
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=mock"
    options = ["-addext", f"subjectAltName={names}", "-out", path, "-keyout", f"{path}.key"]
    subprocess.run([*command.split(), *options], check=True, capture_output=True)
    return path


@pytest.fixture
def bucket(tmp_path):
    write_arrays(tmp_path / "buckets" / "bucket" / "w.safetensors", {"w": WEIGHT})
    return tmp_path / "buckets" / "bucket"


@pytest.fixture
def aws(bucket, certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, f"{certificate}.key")
    with Proxy(bucket.parent, tls=context) as proxy:
        yield proxy


@pytest.fixture
def s3(bucket):
    with MockS3(bucket.parent) as server:
        yield server


@pytest.fixture
def bare(tmp_path, aws, certificate):
    """Without keys or an endpoint."""
    proxy = f"http://127.0.0.1:{aws.port}"
    return clean_env(tmp_path, https_proxy=proxy, AWS_CA_BUNDLE=certificate)


@pytest.fixture
def env(bare, s3):
    return {**bare, **KEYS, "AWS_ENDPOINT_URL": s3.origin}


def write_shards(folder, count=3):
    files = {f"t{i}": f"model-{i + 1:05}-of-{count:05}.safetensors" for i in range(count)}
    for name, file in files.items():
        write_arrays(folder / file, {name: (2, 3)})
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    (folder / "config.json").write_text('{"model_type": "made-up-family"}')
    return list(files)


def listings(server):
    return list(filter(is_listing, server.log))


@pytest.mark.parametrize(
    "name",
    [
        "core/types.safetensors",
        "gguf/split-00002-of-00003.gguf",
        "onnx/external.onnx",
        "packed/gptq4-v1",
        "deepspeed/stage3_bf16_3/",
        "megatron/core_0_21",
    ],
)
def test_an_object_reads_as_the_file_does(name, env, s3):
    s3.folder = FIXTURES
    for command in ("summary", "stats"):
        remote = report(command, f"s3://{name}", env=env)["tensors"]
        local = report(command, FIXTURES / name)["tensors"]
        assert json.dumps(remote).replace("s3:/", str(FIXTURES)) == json.dumps(local)


def test_a_secret_of_any_length_signs(env, s3):
    """Across a block of SHA-256, where the padding changes, and past the longest key of HMAC."""
    s3.folder = FIXTURES
    for length in (1, *range(58, 63), *range(113, 118), 124):
        s3.secrets = {KEY_ID: "s" * length}
        signing = {**env, "AWS_SECRET_ACCESS_KEY": "s" * length}
        assert report("summary", "s3://core/types.safetensors", env=signing)["tensors"]


@pytest.mark.parametrize("name", ["step=100", "a b+c", "é 100%25", "<&'\">?#", "~*(x)!,;@$:", "\t"])
def test_keys_that_need_escaping(env, bucket, s3, name):
    names = write_shards(bucket / name / name)
    s3.page_size = 2
    for source in (f"{name}", f"{name}/{name}/", f"{name}/{name}/model.safetensors.index.json"):
        assert list(tensors(f"s3://bucket/{source}", env=env)) == names


def test_one_listing_finds_a_run_with_its_folders(env, bucket, s3):
    for step in (500, 1000, 1500):
        names = write_shards(bucket / "run" / f"checkpoint-{step}")
    write_shards(bucket / "run-2")
    found = tensors("s3://bucket/run/", env=env, status=None)
    assert list(found) == names == list(tensors(bucket / "run", status=None))
    assert len(listings(s3)) == 1
    assert all(request.status in (200, 206) for request in s3.log)
    shards = {request.path for request in s3.log if request.path.endswith(".safetensors")}
    assert len(shards) == 3 and all("/run/checkpoint-1500/" in path for path in shards)


@pytest.mark.parametrize(
    ("name", "most"), [("w.safetensors", 1), ("run", 3), ("run/checkpoint-500/", 3)]
)
def test_few_round_trips_and_one_request_for_a_shard(env, bucket, s3, name, most):
    write_shards(bucket / "run" / "checkpoint-500", 20)
    s3.lockstep = True
    assert tensors(f"s3://bucket/{name}", env=env)
    assert s3.round_trips <= most
    assert len({request.target for request in s3.log}) == len(s3.log)


@pytest.mark.parametrize("page_size", [1, 2, 5])
def test_listings_come_in_pages(env, bucket, s3, page_size):
    for part in ("text_encoder", "unet", "vae"):
        write_shards(bucket / "sd" / part, 5)
    s3.page_size = page_size
    assert list(tensors("s3://bucket/sd", env=env)) == list(tensors(bucket / "sd"))
    assert any("continuation-token" in request.query for request in listings(s3))


def test_a_page_may_be_empty(env, bucket, s3):
    names = write_shards(bucket / "run")
    empty = listing(element("IsTruncated", "true"), element("NextContinuationToken", "1/+="))
    s3.inject(lambda request, answer: empty, when=is_listing)
    assert list(tensors("s3://bucket/run/", env=env)) == names


def test_a_data_set_beside_the_weights_is_not_listed_to_its_end(env, bucket, s3):
    names = write_shards(bucket / "run")
    s3.empty_keys = [f"run/data/{i:06}.txt" for i in range(30_000)]
    result = run("summary", "s3://bucket/run/", "--json", env=env, status=None)
    assert [row["path"] for row in json.loads(result.stdout)["tensors"]] == names
    assert len(listings(s3)) <= 8 + 1 + 26  # all keys, the top folder, and a share of data/


def test_markers_of_folders_are_no_files(env, bucket, s3):
    names = write_shards(bucket / "run" / "last.ckpt")
    s3.empty_keys = ["run", "run/", "run/last.ckpt", "run/last.ckpt/", "run//", "run/../x.pt"]
    for source in ("run", "run/", "run/last.ckpt"):
        assert list(tensors(f"s3://bucket/{source}", env=env)) == names


def test_a_bucket_is_a_folder(env):
    assert list(tensors("s3://bucket", env=env)) == ["w"]


def test_a_path_leads_into_an_archive(env, bucket):
    names = write_shards(bucket / "run")
    with tarfile.open(bucket / "model.tar", "w") as archive:
        archive.add(bucket / "run", "inner")
    assert list(tensors("s3://bucket/model.tar/inner", env=env)) == names


def test_a_file_opens_without_the_right_to_list(env, bucket, s3):
    names = write_shards(bucket / "run")
    s3.may_list = False
    source = "s3://bucket/run/model-00001-of-00003.safetensors"
    assert list(tensors(source, env=env)) == names
    info = output("info", source, env=env)
    assert "made-up-family" in info and "denied" not in info
    assert "allow it s3:ListBucket" in refusal("summary", "s3://bucket/run", env=env)
    assert "s3:GetObject" in refusal("summary", "s3://bucket/absent.pt", env=env)


@pytest.mark.parametrize("source", [FILE, "s3://bucket/"])
def test_an_object_that_is_replaced_is_not_mixed_with_the_old(env, bucket, s3, source):
    def replace(request, answer):
        write_arrays(bucket / "w.safetensors", {"w": -WEIGHT})
        return answer(request)

    s3.inject(replace, when=lambda request: request.range and request.range[0])
    assert "changed or removed" in refusal("show", source, "w[-1, :4]", env=env)
    assert 412 in [request.status for request in s3.log]


def test_a_public_bucket_needs_no_key(bare, env, s3):
    s3.is_public = True
    wrong = {**env, "AWS_ACCESS_KEY_ID": "old"}
    assert "AWS_NO_SIGN_REQUEST=1" in refusal("summary", FILE, env=wrong)
    s3.reset()
    for variables in (
        {**bare, "AWS_ENDPOINT_URL": s3.origin},
        {**wrong, "AWS_NO_SIGN_REQUEST": "1"},
    ):
        assert list(tensors(FILE, env=variables)) == ["w"]
    assert not any(map(signer, s3.log))


def test_a_session_token_is_signed_and_never_shown(env, s3):
    s3.token = "hush/+="
    assert list(tensors(FILE, env={**env, "AWS_SESSION_TOKEN": "hush/+=\n"})) == ["w"]
    line = refusal("summary", FILE, env={**env, "AWS_SESSION_TOKEN": "hush"})
    assert "session token" in line and "hush" not in line


def test_keys_do_not_follow_a_redirect(env, bucket, s3):
    s3.token = "hush"
    with MockS3(bucket.parent) as other:
        other.is_public = True
        s3.inject(lambda r, _: Reply(307, {"Location": other.origin + r.target}), times=None)
        assert list(tensors(FILE, env={**env, "AWS_SESSION_TOKEN": "hush"})) == ["w"]
        sent = {name.lower() for request in other.log for name in request.headers}
        assert sent and not sent & {"authorization", "x-amz-security-token"}


@pytest.mark.parametrize(
    ("source", "variables", "words"),
    [
        ("s3://absent/a.pt", {}, "no such bucket"),
        ("s3://absent", {}, "no such bucket"),
        ("s3://bucket/absent.pt", {}, "no such file or folder"),
        ("s3://bucket/w/", {}, "no such file or folder"),
        (FILE, {"AWS_ACCESS_KEY_ID": "x"}, "does not know the key in AWS_ACCESS_KEY_ID"),
        (FILE, {"AWS_SECRET_ACCESS_KEY": "hush"}, "the secret does not fit"),
        (FILE, {"AWS_SECRET_ACCESS_KEY": ""}, "set both"),
        (FILE, {"AWS_ACCESS_KEY_ID": ""}, "without a key, and none is set; set AWS_PROFILE"),
        (FILE, {"AWS_PROFILE": "absent"}, "the profile 'absent'; check AWS_PROFILE"),
        (FILE, {"AWS_REGION": "a.example/"}, "is no region"),
        (FILE, {"AWS_ENDPOINT_URL": "localhost:9000"}, "write it as https://HOST[:PORT]"),
        (FILE, {"AWS_ENDPOINT_URL": "http://me:hush@127.0.0.1"}, "write it as https://HOST[:PORT]"),
        ("s3://", {}, "write s3://BUCKET/KEY"),
        ("s3://../a", {}, "write s3://BUCKET/KEY"),
        ("s3://me:hu/hush@bucket/a.pt", {}, "write s3://BUCKET/KEY"),
    ],
)
def test_each_mistake_has_its_message(env, source, variables, words):
    line = refusal("summary", source, env={**env, **variables})
    assert words in line and "hush" not in line


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (fault(400, "ExpiredToken"), "has expired; get a new one"),
        (fault(403, "RequestTimeTooSkewed"), "clock"),
        (fault(403, "InvalidObjectState"), "restore it"),
        (fault(301, "PermanentRedirect"), "set AWS_REGION"),
        (fault(400, "AuthorizationHeaderMalformed", Region="a.example/"), "check AWS_REGION"),
        (fault(400, "Novel", Message="hush"), "(S3 says Novel)"),
        (Reply(400, body=b"\xff<hush"), "HTTP 400"),
    ],
)
def test_each_refusal_has_its_message(env, s3, reply, words):
    s3.inject(lambda request, answer: reply, times=None)
    line = refusal("summary", FILE, env=env)
    assert words in line and FILE in line and "hush" not in line


def contents(key, size):
    return f"<Contents><Key>{key}</Key><Size>{size}</Size></Contents>"


TRUNCATED = element("IsTruncated", "true")
ENTITIES = b'<!DOCTYPE a [<!ENTITY e "e">]><ListBucketResult>&e;</ListBucketResult>'


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Reply(200, body=b"<html><body>Console</body></html>"), "no S3 listing"),
        (Reply(200, body=listing(contents("a.pt", 1)).body[:-5]), "no S3 listing"),
        (Reply(200, body=ENTITIES), "no S3 listing"),
        (listing("<a>" * 100, "</a>" * 100), "no S3 listing"),
        (listing(contents("a.pt", -1)), "no S3 listing"),
        (listing(contents("a.pt", 2**64)), "no S3 listing"),
        (listing("<Contents><Size>1</Size></Contents>"), "no S3 listing"),
        (listing(TRUNCATED), "cuts its listing short"),
        (listing(TRUNCATED, element("NextContinuationToken", "a")), "repeats a page"),
        (listing(" " * 16_000_000), "16,000,000"),
    ],
)
def test_a_bad_listing_is_refused(env, s3, reply, words):
    s3.inject(lambda request, answer: reply, times=None, when=is_listing)
    assert words in refusal("summary", "s3://bucket/", env=env)


def test_a_listing_without_end_is_given_up(env, s3):
    numbers = itertools.count()

    def more(request, answer):
        return listing(TRUNCATED, element("NextContinuationToken", next(numbers)))

    s3.inject(more, times=None, when=is_listing)
    assert "limit of 1,000 pages" in refusal("summary", "s3://bucket/", env=env)


def test_slow_down_is_retried(env, s3):
    s3.inject(status(503, {"Retry-After": "0"}, fault(503, "SlowDown").body), when=is_listing)
    assert list(tensors("s3://bucket/", env=env)) == ["w"]


def test_settings_are_read_only_for_s3(env):
    write_files(env, config="damaged")
    assert tensors(FIXTURES / "core" / "types.safetensors", env=env)
    assert "config: line 1 is neither" in refusal("summary", FILE, env=env)
    assert list(tensors(FILE, env={**env, "AWS_CONFIG_FILE": "/dev/null"})) == ["w"]


def test_a_file_of_settings_has_a_limit(env):
    write_files(env, credentials="\n" * 16_000_001)
    assert "credentials: over the limit of 16,000,000" in refusal("summary", FILE, env=env)


@pytest.mark.parametrize(
    ("variables", "key_id", "region"),
    [*PROFILES, ({"AWS_REGION": "a", "AWS_DEFAULT_REGION": "b"}, "default", "a")],
)
def test_profiles(bare, s3, variables, key_id, region):
    write_files(bare, CONFIG, CREDENTIALS)
    s3.secrets, s3.region = {key_id: SECRET}, region
    assert list(tensors(FILE, env={**bare, **variables, "AWS_ENDPOINT_URL": s3.origin})) == ["w"]
    assert set(map(signer, s3.log)) == {(key_id, region)}


@pytest.mark.parametrize(
    ("lines", "way"),
    [
        ("sso_session = work", "SSO"),
        ("sso_start_url = https://example.test", "SSO"),
        (f"role_arn = arn:aws:iam::1:role/r\nsource_profile = work\n{keys_of(KEY_ID)}", "a role"),
        ("credential_process = touch ran", "credential_process"),
    ],
)
def test_a_profile_that_needs_a_program_is_not_run(bare, aws, s3, tmp_path, lines, way):
    write_files(bare, f"[profile work]\nendpoint_url = {s3.origin}\n{lines}\n")
    env = {**bare, "AWS_PROFILE": "work"}
    line = refusal("summary", FILE, env=env, cwd=tmp_path)
    assert f"'work' uses {way}" in line and "aws configure export-credentials" in line
    assert not (tmp_path / "ran").exists() and not aws.log
    s3.is_public = True
    assert list(tensors(FILE, env=env)) == ["w"]


@pytest.mark.parametrize(("name", "variables", "lines", "address"), ADDRESSES)
def test_where_requests_go(bare, aws, bucket, name, variables, lines, address):
    bucket.rename(bucket.with_name(name))
    write_files(bare, f"[default]\n{lines}\n")
    aws.region = lines.removeprefix("region = ") if lines.startswith("region") else "us-east-1"
    assert list(tensors(f"s3://{name}/", env={**bare, **KEYS, **variables})) == ["w"]
    reached = {(request.headers["Host"] + request.path).rstrip("/") for request in aws.log}
    assert reached == {address, f"{address}/w.safetensors"}


def test_services_that_are_missing_send_nothing_to_aws(bare, aws):
    write_files(bare, "[default]\nservices = own\n")
    assert "[services own]" in refusal("summary", FILE, env={**bare, **KEYS})
    assert not aws.log


@pytest.mark.parametrize("keys", [KEYS, {}])
def test_a_bucket_in_another_region_of_aws(bare, aws, bucket, keys):
    names = write_shards(bucket / "run")
    aws.region, aws.is_public = "eu-west-2", not keys
    assert list(tensors("s3://bucket/run/", env={**bare, **keys})) == names
    first, *rest = (request.headers["Host"] for request in aws.log)
    assert first == "bucket.s3.us-east-1.amazonaws.com"
    assert set(rest) == {"bucket.s3.eu-west-2.amazonaws.com"}


def test_another_region_of_an_endpoint(env, s3):
    s3.region = "garage"
    assert list(tensors("s3://bucket/", env=env)) == ["w"]
    assert [request.status for request in s3.log].count(400) == 1


def test_the_certificate_is_checked(bare, aws):
    del bare["AWS_CA_BUNDLE"]
    assert "not trusted" in refusal("summary", FILE, env={**bare, **KEYS})
    assert not aws.log


def test_a_listing_that_fails_is_not_taken_for_a_missing_folder(env, bucket, s3):
    write_shards(bucket / "run.final")
    s3.inject(status(501), times=None, when=is_listing)
    assert "HTTP 501" in refusal("summary", "s3://bucket/run.final", env=env)


def test_nor_is_one_beside_the_source(env, bucket, s3):
    """With a folder `data` beside it, this file would be a part of an unzipped checkpoint."""
    (bucket / "data.pkl").write_bytes(b"\x80\x02}.")
    s3.inject(status(501), times=None, when=lambda request: request.query.get("prefix") == "data/")
    assert "HTTP 501" in refusal("summary", "s3://bucket/data.pkl", env=env)
