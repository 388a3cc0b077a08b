#!/usr/bin/env python3
"""Installs promptmill outside the checkout, from its package and by git URL, and runs a job.

    tests/release/install.py [ARGUMENTS FOR cargo install]

The package has the files as they are, and the git URL the last commit. Both are debug builds in
the project's target directory, so that they share its dependencies.
"""

import json
import subprocess
import sys
import tarfile
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


class Shouter(BaseHTTPRequestHandler):
    """A provider that answers each prompt in capitals."""

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        message = {"content": request["messages"][-1]["content"].upper()}
        body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Keeps quiet."""


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, cwd=ROOT, text=True).strip()


def install(home: Path, target: Path, *source: str | Path) -> None:
    flags = ["--debug", "--locked", "--root", str(home), "--target-dir", str(target)]
    subprocess.run(["cargo", "install", *flags, *source, *sys.argv[1:]], cwd=home, check=True)


def run_a_job(home: Path, provider: str) -> None:
    (home / "rows.csv").write_text("word\none\ntwo\nthree\n")
    command = [str(home / "bin/promptmill"), "run", "rows.csv", "--prompt", "say {{word}}"]
    env = {"HOME": str(home), "PROMPTMILL_MODEL": "mock", "OPENAI_BASE_URL": provider}
    printed = subprocess.check_output(command, cwd=home, env=env, text=True, timeout=60)
    if printed.split() != ["SAY", "ONE", "SAY", "TWO", "SAY", "THREE"]:
        sys.exit(f"the installed program printed:\n{printed}")


def unpacked_package(target: Path, name: str, folder: Path) -> Path:
    output("cargo", "package", "--locked", "--no-verify", "--allow-dirty")
    with tarfile.open(target / "package" / f"{name}.crate") as package:
        package.extractall(folder, filter="data")
    return folder / name


def main() -> None:
    metadata = json.loads(output("cargo", "metadata", "--no-deps", "--format-version=1"))
    target = Path(metadata["target_directory"])
    name = "{name}-{version}".format(**metadata["packages"][0])
    server = ThreadingHTTPServer(("127.0.0.1", 0), Shouter)
    threading.Thread(target=server.serve_forever, daemon=True).start()

    with tempfile.TemporaryDirectory() as scratch:
        sources: dict[str, list[str | Path]] = {
            "package": ["--path", unpacked_package(target, name, Path(scratch))],
            "git": ["--git", ROOT.as_uri(), "--rev", output("git", "rev-parse", "HEAD")],
        }
        for kind, source in sources.items():
            home = Path(scratch, kind)
            home.mkdir()
            install(home, target, *source)
            run_a_job(home, f"http://127.0.0.1:{server.server_port}/v1")
            print(f"installed from {kind}, it runs a job")


if __name__ == "__main__":
    main()
