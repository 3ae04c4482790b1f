"""The Hugging Face Hub on loopback, with a file server of another origin beside it.

    with Hub() as hub:
        hub.publish("org/name", folder)
        output("summary", "hf://org/name", env=hub.env(tmp_path))
        assert len(hub.cdn.log) == 1

tests/conformance/test_mock_hub.py holds it to what huggingface_hub expects.
"""

import hashlib
import json
import re
import urllib.parse
from dataclasses import dataclass, field
from pathlib import Path
from typing import Optional

from servers import Reply, Server, clean_env, etag_of, file_reply, round_trips

SMALL_ENDINGS = (".json", ".md", ".txt", ".py", ".yaml", ".gitattributes")
MOST_HASHED = 1 << 24


@dataclass
class File:
    path: Path
    size: int
    oid: str  # git's
    sha256: Optional[str]  # of a file in large-file storage

    @property
    def etag(self):
        return self.sha256 or self.oid


def describe(path):
    size = path.stat().st_size
    # A huge file is sparse, and hashing it would take minutes.
    content = path.read_bytes() if size <= MOST_HASHED else etag_of(path).encode()
    is_small = path.name.endswith(SMALL_ENDINGS) and size < 10_000_000
    oid = hashlib.sha1(b"blob %d\0" % size + content).hexdigest()
    return File(path, size, oid, None if is_small else hashlib.sha256(content).hexdigest())


@dataclass
class Repository:
    private: bool = False
    gated: bool = False
    refs: dict = field(default_factory=dict)  # to commits
    commits: dict = field(default_factory=dict)  # to files by path


def as_json(value, headers=None):
    return Reply(
        200, {"Content-Type": "application/json", **(headers or {})}, json.dumps(value).encode()
    )


class Refusal(Exception):
    def __init__(self, status, code, message):
        self.status, self.code, self.message = status, code, message


class Cdn(Server):
    """Serves large files to signed URLs. One that was signed for a range serves no other."""

    def __init__(self, **options):
        super().__init__(**options)
        self.files, self.epoch = {}, 0

    def expire(self):
        """All signatures so far."""
        self.epoch += 1

    def target(self, name, bound):
        # Neither sorted nor canonical, so that only a client that keeps it as it is gets through.
        query = f"Policy={self.epoch}~a%2fb&Bound={bound}&Disposition=inline%3B+x"
        signature = hashlib.sha256(f"{name}?{query}".encode()).hexdigest()[:20]
        return f"/bridge/{name}?{query}&Signature=secret{signature}"

    def sign(self, file, bound):
        self.files[file.sha256] = file
        return self.origin + self.target(file.sha256, bound.replace("=", ""))

    def answer(self, request):
        name, bound = request.path.rpartition("/")[2], request.query.get("Bound", "")
        asked = request.headers.get("Range", "").replace("=", "")
        if request.target != self.target(name, bound) or bound not in ("", asked):
            return Reply(403, body=b"<Error><Code>AccessDenied</Code></Error>")
        if "Authorization" in request.headers:
            return Reply(400, body=b"only one kind of authentication is allowed")
        return file_reply(request, self.files[name].path, f'"xet-{name[:32]}"')


class Hub(Server):
    """`tokens` are valid, and `members` among them may read gated and private repositories.

    A `mirror` behaves as a caching proxy does: no redirects, no error codes, and sizes only in
    listings. The other options are a Server's."""

    def __init__(self, page_size=1000, mirror=False, **options):
        super().__init__(**options)
        self.cdn = Cdn(**options)
        self.page_size, self.mirror = page_size, mirror
        self.repositories, self.renamed = {}, {}
        self.tokens, self.members = {"hf_member", "hf_stranger"}, {"hf_member"}

    def close(self):
        self.cdn.close()
        super().close()

    def reset(self):
        self.cdn.reset()
        super().reset()

    @property
    def round_trips(self):
        return round_trips(self, self.cdn)

    @property
    def requests(self):
        """To both servers."""
        return self.log + self.cdn.log

    def env(self, folder, **variables):
        return clean_env(folder, **{"HF_ENDPOINT": self.origin, **variables})

    def publish(self, name, folder, revision="main", **flags):
        """Commits the files of `folder`, which are served from there, and returns the commit.
        `name` is ORG/NAME or datasets/ORG/NAME, and `flags` are a Repository's."""
        paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
        files = {path.relative_to(folder).as_posix(): describe(path) for path in paths}
        listed = json.dumps({path: file.oid for path, file in files.items()})
        commit = hashlib.sha1(listed.encode()).hexdigest()
        repository = self.repositories.setdefault(name, Repository(**flags))
        repository.commits[commit], repository.refs[revision] = files, commit
        return commit

    def answer(self, request):
        kinds, name = "(datasets/|spaces/|kernels/|)", "([^/]+/[^/]+)"
        routes = [
            (f"/api/resolve-cache/(?:models/)?{kinds}{name}/([^/]+)/(.+)", self.small_file),
            (f"/api/(?:models/)?{kinds}{name}/tree/([^/]+)/?([^/]*)", self.tree),
            (f"/api/(?:models/)?{kinds}{name}(?:/revision/([^/]+))?()", self.info),
            (f"/{kinds}{name}/resolve/([^/]+)/(.+)", self.resolve),
        ]
        for old, new in self.renamed.items():  # an old name may have no ORG
            moved = re.sub(f"^(/api/models/|/){old}(?=/)", rf"\g<1>{new}", request.target)
            if moved != request.target:
                return Reply(307, {"Location": moved})
        try:
            for pattern, route in routes:
                found = re.fullmatch(pattern, request.target.partition("?")[0])
                if found:
                    return self.enter(request, route, *found.groups())
            raise Refusal(404, None, "Sorry, we can't find the page you are looking for.")
        except Refusal as refusal:
            headers = {"X-Error-Code": refusal.code, "X-Error-Message": refusal.message}
            body = json.dumps({"error": refusal.message}).encode()
            return Reply(refusal.status, {} if self.mirror else headers, body)

    def enter(self, request, route, kind, name, revision, path):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if token and token not in self.tokens:
            raise Refusal(401, None, "Invalid credentials in Authorization header")
        repository, is_member = self.repositories.get(kind + name), token in self.members
        if not repository or (repository.private and not is_member):
            if token or self.mirror:
                raise Refusal(404, "RepoNotFound", "Repository not found")
            raise Refusal(401, None, "Invalid username or password.")
        is_shut_out = repository.gated and not is_member
        if is_shut_out and route not in (self.info, self.tree):
            message = f"Access to model {name} is restricted."
            raise Refusal(403 if token else 401, "GatedRepo", message)
        revision = urllib.parse.unquote(revision or "main")
        commits = [each for each in repository.commits if len(revision) > 6]
        short = next((each for each in commits if each.startswith(revision)), None)
        commit = repository.refs.get(revision, short)
        if not commit:
            raise Refusal(404, "RevisionNotFound", f"Invalid rev id: {revision}")
        place = Place(kind, name, commit, repository.commits[commit], is_shut_out)
        return route(request, place, urllib.parse.unquote(path))

    def info(self, request, place, _):
        siblings = []
        for path, file in place.files.items():
            siblings.append({"rfilename": path})
            if request.query.get("blobs", "").lower() == "true" and not self.mirror:
                siblings[-1] |= {"blobId": file.oid, "size": file.size}
                siblings[-1] |= place.large(file, "sha256")
        return as_json({"id": place.name, "sha": place.commit, "siblings": siblings})

    def tree(self, request, place, folder):
        prefix, entries = folder and f"{folder}/", {}
        for path, file in place.files.items():
            if not path.startswith(prefix):
                continue
            for above in reversed(Path(path.removeprefix(prefix)).parents[:-1]):
                entries[f"{prefix}{above}"] = {"type": "directory", "oid": place.commit, "size": 0}
            entries[path] = {"type": "file", "oid": file.oid, "size": file.size}
            entries[path] |= place.large(file, "oid")
        if folder and not entries:
            raise Refusal(404, "EntryNotFound", "Entry not found")
        is_deep = request.query.get("recursive", "").lower() == "true"
        rows = [
            {**entry, "path": path}
            for path, entry in entries.items()
            if is_deep or "/" not in path.removeprefix(prefix)
        ]
        first, headers = int(request.query.get("cursor", 0)), {}
        if first + self.page_size < len(rows):
            query = urllib.parse.urlencode({**request.query, "cursor": first + self.page_size})
            following = f"{self.origin}{request.target.partition('?')[0]}?{query}"
            headers["Link"] = f'<{following}>; rel="next"'
        return as_json(rows[first : first + self.page_size], headers)

    def resolve(self, request, place, path):
        file, headers = place.file(path), {"X-Repo-Commit": place.commit}
        if self.mirror and request.range:
            return file_reply(request, file.path, "")
        if self.mirror:
            return file_reply(request, file.path, f'"{file.etag}"', headers)
        headers["X-Linked-Etag"] = f'"{file.etag}"'
        if not file.sha256:
            where = f"{place.kind or 'models/'}{place.name}/{place.commit}"
            headers["Location"] = f"/api/resolve-cache/{where}/{urllib.parse.quote(path, '')}?x="
            return Reply(307, headers, b"Temporary Redirect")
        headers["X-Linked-Size"] = file.size
        headers["Location"] = self.cdn.sign(file, request.headers.get("Range", ""))
        return Reply(302, headers, b"Found")

    def small_file(self, request, place, path):
        file = place.file(path)
        return file_reply(request, file.path, f'"{file.oid}"', {"X-Repo-Commit": place.commit})


@dataclass
class Place:
    """One commit, as one request may see it."""

    kind: str
    name: str
    commit: str
    files: dict
    is_shut_out: bool

    def file(self, path):
        if path not in self.files:
            raise Refusal(404, "EntryNotFound", "Entry not found")
        return self.files[path]

    def large(self, file, key):
        if not file.sha256:
            return {}
        digest = "*" * 64 if self.is_shut_out else file.sha256
        return {"lfs": {key: digest, "size": file.size, "pointerSize": 134}}
