"""S3 on loopback: the folders of a folder are its buckets. It checks signatures as AWS does, and
tests/conformance/test_s3.py shows that botocore takes it for the real thing."""

import datetime
import hashlib
import hmac
import re
import urllib.parse
from xml.sax.saxutils import escape

from servers import Reply, Server, etag_of, file_reply

KEY_ID, SECRET = "AKIDEXAMPLE", "hush/+:secret"
KEYS = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET}
AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(?P<id>[^/]+)/"
    r"(?P<scope>\d{8}/(?P<region>[^/]+)/s3/aws4_request), ?"
    r"SignedHeaders=(?P<names>[^,]+), ?Signature=(?P<signature>\w+)"
)


def element(name, text):
    return f"<{name}>{escape(str(text))}</{name}>"


def document(root, *parts):
    text = f"<{root}>{''.join(parts)}</{root.split()[0]}>"
    return b'<?xml version="1.0" encoding="UTF-8"?>\n' + text.encode()


def fault(status, code, headers=None, **fields):
    parts = [element(name, text) for name, text in {"Code": code, **fields}.items()]
    return Reply(status, headers or {}, document("Error", *parts))


def listing(*parts):
    root = 'ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/"'
    return Reply(200, {"Content-Type": "application/xml"}, document(root, *parts))


def signature_of(request, secret, scope, names):
    def quote(text, safe=""):
        return urllib.parse.quote(text, safe)

    query = "&".join(sorted(f"{quote(name)}={quote(text)}" for name, text in request.query.items()))
    headers = "".join(f"{name}:{request.headers[name].strip()}\n" for name in names.split(";"))
    payload = request.headers["x-amz-content-sha256"]
    canonical = "\n".join(
        [request.method, quote(request.path, "/"), query, headers, names, payload]
    )
    digest = hashlib.sha256(canonical.encode()).hexdigest()
    signed = "\n".join(["AWS4-HMAC-SHA256", request.headers["x-amz-date"], scope, digest])
    key = f"AWS4{secret}".encode()
    for part in [*scope.split("/"), signed]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


def is_listing(request):
    return "list-type" in request.query


def signer(request):
    """The key's id and the region that a request is signed with, or None."""
    found = AUTHORIZATION.fullmatch(request.headers.get("Authorization", ""))
    return found and (found["id"], found["region"])


class MockS3(Server):
    def __init__(self, folder, **options):
        super().__init__(folder, **options)
        self.secrets, self.token = {KEY_ID: SECRET}, None
        self.region, self.page_size = "us-east-1", 1000
        self.is_public, self.may_list = False, True
        self.empty_keys = []  # of every bucket, for names that no file can have

    def answer(self, request):
        host = request.headers["Host"]
        by_host = re.match(r"([^.]+)\.s3[.-]", host)
        path = f"/{by_host[1]}{request.path}" if by_host else request.path
        bucket, _, key = path[1:].partition("/")
        if ".amazonaws." in host and f".{self.region}." not in host:
            return fault(301, "PermanentRedirect", {"x-amz-bucket-region": self.region})
        if refusal := self.check(request):
            return refusal
        if not (self.folder / bucket).is_dir():
            return fault(404, "NoSuchBucket")
        if not key and self.may_list:
            return self.page(self.folder / bucket, request.query)
        if key in self.empty_keys:
            return fault(416, "InvalidRange")
        if not {"", ".", ".."} & set(key.split("/")) and (self.folder / bucket / key).is_file():
            return file_reply(request, self.folder / bucket / key)
        return fault(404, "NoSuchKey") if self.may_list else fault(403, "AccessDenied")

    def check(self, request):
        """A refusal, or None."""
        if "Authorization" not in request.headers:
            return None if self.is_public else fault(403, "AccessDenied")
        found = AUTHORIZATION.fullmatch(request.headers["Authorization"])
        token = request.headers["x-amz-security-token"]
        own = {name.lower() for name in request.headers if name.lower().startswith("x-amz-")}
        if not found or "x-amz-content-sha256" not in own:
            return fault(400, "InvalidRequest")
        if found["region"] != self.region:
            return fault(400, "AuthorizationHeaderMalformed", Region=self.region)
        if found["id"] not in self.secrets:
            return fault(403, "InvalidAccessKeyId", AWSAccessKeyId=found["id"])
        if token != self.token:
            return fault(400, "InvalidToken", Message=f"bad token {token}", **{"Token-0": token})
        right = signature_of(request, self.secrets[found["id"]], found["scope"], found["names"])
        if found["signature"] != right or not {"host", *own} <= set(found["names"].split(";")):
            return fault(403, "SignatureDoesNotMatch", CanonicalRequest=request.headers)
        return None

    def page(self, bucket, query):
        prefix, delimiter = query.get("prefix", ""), query.get("delimiter")
        files = {str(p.relative_to(bucket)): p for p in bucket.rglob("*") if p.is_file()}
        found = {}  # a common prefix is True
        for key in [*files, *self.empty_keys]:
            if key.startswith(prefix):
                name, cut, _ = key[len(prefix) :].partition(delimiter or "\0")
                found[prefix + name + cut] = bool(cut)
        after = query.get("continuation-token", "").removeprefix("1/+=")
        keys = sorted(key for key in found if key > after)
        size = min(self.page_size, int(query.get("max-keys", 1000)))
        parts = [element("IsTruncated", str(len(keys) > size).lower())]
        if len(keys) > size:
            parts.append(element("NextContinuationToken", "1/+=" + keys[size - 1]))
        escapes = query.get("encoding-type") == "url"
        for key in keys[:size]:
            text = urllib.parse.quote_plus(key, "/") if escapes else key
            if found[key]:
                parts.append(f"<CommonPrefixes>{element('Prefix', text)}</CommonPrefixes>")
            else:
                parts.append(f"<Contents>{element('Key', text)}{facts(files.get(key))}</Contents>")
        return listing(*parts, element("EncodingType", "url") if escapes else "")


def facts(path):
    if not path:
        return element("Size", 0)
    modified = datetime.datetime.fromtimestamp(path.stat().st_mtime, datetime.timezone.utc)
    return (
        element("LastModified", modified.strftime("%Y-%m-%dT%H:%M:%S.000Z"))
        + element("ETag", etag_of(path))
        + element("Size", path.stat().st_size)
    )
