"""The image is bare, runs by itself, and is the same whether the Dockerfile or scripts/image-archive makes it."""

import hashlib
import json
import re
import shutil
import tarfile
from pathlib import Path

from harness import chart, environment
from harness.polling import wait_for
from harness.rest import status_of
from k8s import host

# The base image cannot be pulled here, nor is there time to compile RocksDB. These stand in for two of its programs.
STAND_INS = {
    "apt-get": "",
    "cargo": 'mkdir -p target/release && cp "$BUILT" target/release/varve && find . -type f >/report/context',
}


def read_archive(path):
    """The settings, and each file's type, mode, owner and content."""
    files = {}
    with tarfile.open(path) as archive:
        [manifest] = json.load(archive.extractfile("manifest.json"))
        settings = json.load(archive.extractfile(manifest["Config"]))["config"]
        [name] = manifest["Layers"]
        with tarfile.open(fileobj=archive.extractfile(name)) as layer:
            for entry in layer:
                content = hashlib.file_digest(layer.extractfile(entry), "sha256").hexdigest() if entry.isfile() else ""
                files[entry.name] = (entry.type, entry.mode & 0o7777, entry.uid, entry.gid, entry.linkname, content)
    return settings, files


def test_it_holds_one_program_and_its_user_owns_only_the_data(image_archive):
    settings, files = read_archive(image_archive)
    assert settings["User"] == "65532:65532"
    assert [name for name in files if "bin/" in name] == ["usr/local/bin/varve"]
    assert [name for name, (_, _, owner, *_) in files.items() if owner] == ["var/lib/varve"]
    assert "etc/ssl/certs/ca-certificates.crt" in files


def test_with_no_arguments_it_serves(namespace, image):
    restricted = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    restricted |= {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    namespace.create(
        "Pod", "serve", spec={"containers": [{"name": "serve", "image": image, "securityContext": restricted}]}
    )
    namespace.kubectl("wait", "--for=condition=Ready", "pod/serve", "--timeout=60s")
    address = namespace.get("pod", "serve")["status"]["podIP"]
    wait_for("it to be ready", lambda: status_of(f"{address}:8000", "/_ready") == 200)
    assert "VARVE_ACCESS_KEY_ID" in namespace.kubectl("logs", "serve")


def test_the_dockerfile_makes_the_same_image(image_archive, tmp_path):
    buildah = ["buildah", "--root", tmp_path / "storage", "--runroot", tmp_path / "run", "--storage-driver", "vfs"]
    base, report = tmp_path / "base", tmp_path / "report"
    for directory in [base / "stand-ins", base / "tmp", base / "usr", report]:
        directory.mkdir(parents=True)
    for name in ["bin", "lib", "lib64"]:
        (base / name).symlink_to(f"usr/{name}")
    for name, script in STAND_INS.items():
        (base / "stand-ins" / name).write_text(f"#!/bin/sh\n{script}\n")
        (base / "stand-ins" / name).chmod(0o755)
    binary = environment.varve_binary()
    container = host.output_of(*buildah, "from", "scratch").strip()
    host.output_of(*buildah, "copy", container, base, "/")
    host.output_of(*buildah, "config", "--env", "PATH=/stand-ins:/usr/bin", "--env", f"BUILT={binary}", container)
    host.output_of(
        *buildah, "commit", container, re.search(r"^FROM (\S+)", (chart.ROOT / "Dockerfile").read_text(), re.M)[1]
    )

    # Its other programs are this machine's.
    libraries = {Path(found).parent.resolve() for found in re.findall(r"=> (/\S+)", host.output_of("ldd", binary))}
    shared = {path for path in libraries | {binary} if not Path(path).is_relative_to("/usr")}
    shared |= {f"/usr/{name}" for name in ["bin", "lib", "lib64"] if Path("/usr", name).exists()} | {"/etc/ssl"}
    volumes = [f"--volume={path}:{path}:ro" for path in shared] + [f"--volume={report}:/report"]
    built = tmp_path / "built.tar"
    flags = ["--isolation=chroot", "--pull-never", "--identity-label=false", f"--tag=docker-archive:{built}"]
    host.output_of("env", f"TMPDIR={tmp_path}", *buildah, "build", *flags, *volumes, chart.ROOT)

    (settings, files), (expected_settings, expected_files) = read_archive(built), read_archive(image_archive)
    assert {key: value for key, value in settings.items() if value} == expected_settings
    assert files == expected_files

    context = {line.removeprefix("./") for line in (report / "context").read_text().splitlines()}
    tracked = host.output_of("git", "ls-files", cwd=chart.ROOT).splitlines()
    assert {name for name in tracked if not name.startswith(("compat-tests/", "deploy/"))} <= context
    assert not [name for name in context if name.startswith((".git/", "target/debug/"))]
    shutil.rmtree(tmp_path / "storage")
