"""AWS's settings, and what they should come to. Both tenscope and botocore are held to these."""

from pathlib import Path

from mock_s3 import KEY_ID, KEYS, SECRET


def write_files(env, config="", credentials=""):
    folder = Path(env["HOME"]) / ".aws"
    folder.mkdir(exist_ok=True)
    (folder / "config").write_text(config)
    (folder / "credentials").write_text(credentials)


def keys_of(name):
    return f"aws_access_key_id = {name}\naws_secret_access_key={SECRET}\n"


CONFIG = f"""# A comment
[default]
region = from-default
{keys_of("default-config")}
[profile both]\r
  REGION: from-both\r
  s3 =\r
    region = not-this\r
[profile  "in config"]
; another
{keys_of("only-config")}
[dev]
region = not-this
"""
CREDENTIALS = f"[default]\n{keys_of('default')}[both]\n{keys_of('both')}[dev]\n{keys_of('dev')}"
PROFILES = [
    ({}, "default", "from-default"),
    ({"AWS_PROFILE": "both"}, "both", "from-both"),
    ({"AWS_DEFAULT_PROFILE": "dev"}, "dev", "us-east-1"),
    ({"AWS_PROFILE": "in config"}, "only-config", "us-east-1"),
    ({"AWS_PROFILE": "both", **KEYS}, KEY_ID, "from-both"),
    ({"AWS_DEFAULT_REGION": "b"}, "default", "b"),
    ({"AWS_SHARED_CREDENTIALS_FILE": "~/absent"}, "default-config", "from-default"),
]


EXAMPLE, UNUSED = "https://s3.example.test", "https://unused.example.test"
SERVICES = (
    f"services = own\nendpoint_url = {UNUSED}\n[services own]\ns3 =\n  endpoint_url = {EXAMPLE}"
)
PATH_STYLE, HOST_STYLE = (f"s3 =\n  addressing_style = {style}" for style in ("path", "virtual"))
ADDRESSES = [
    ("bucket", {}, "", "bucket.s3.us-east-1.amazonaws.com"),
    ("bucket", {}, "region = eu-west-2", "bucket.s3.eu-west-2.amazonaws.com"),
    ("bucket", {}, "region = cn-north-1", "bucket.s3.cn-north-1.amazonaws.com.cn"),
    ("bucket", {}, PATH_STYLE, "s3.us-east-1.amazonaws.com/bucket"),
    ("with.dots", {}, "", "s3.us-east-1.amazonaws.com/with.dots"),
    ("Old_Name", {}, "", "s3.us-east-1.amazonaws.com/Old_Name"),
    (
        "bucket",
        {"AWS_USE_FIPS_ENDPOINT": "true"},
        "use_dualstack_endpoint = true",
        "bucket.s3-fips.dualstack.us-east-1.amazonaws.com",
    ),
    ("bucket", {}, f"endpoint_url = {EXAMPLE}/", "s3.example.test/bucket"),
    ("bucket", {}, SERVICES, "s3.example.test/bucket"),
    ("bucket", {"AWS_ENDPOINT_URL": EXAMPLE}, f"endpoint_url = {UNUSED}", "s3.example.test/bucket"),
    (
        "bucket",
        {"AWS_ENDPOINT_URL_S3": EXAMPLE, "AWS_ENDPOINT_URL": UNUSED},
        HOST_STYLE,
        "bucket.s3.example.test",
    ),
    (
        "bucket",
        {"AWS_ENDPOINT_URL": UNUSED, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "true"},
        "",
        "bucket.s3.us-east-1.amazonaws.com",
    ),
]
