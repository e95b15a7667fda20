"""Real servers on loopback."""

import os
import random
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
from pyarrow import fs

from sessrec_spark.storage.files import Storage

SCRIPTS = Path(__file__).parents[1] / "scripts"
SECRET = "sessrec-test"


def free_ports(count):
    while True:
        first = random.randrange(10_000, 30_000)
        with suppress(OSError), ExitStack() as sockets:
            for port in range(first, first + count):
                sockets.enter_context(socket.create_server(("127.0.0.1", port)))
            return first


@contextmanager
def s3_server(folder):
    """Serve the bucket `tests` from a folder, and set AWS's variables to reach it."""
    if not shutil.which("micromamba"):
        pytest.skip("scripts/s3.sh installs its server with micromamba")
    subprocess.run([SCRIPTS / "s3.sh", "install"], check=True)
    port = free_ports(8)
    endpoint = f"http://127.0.0.1:{port}"
    variables = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": SECRET,
        "AWS_SECRET_ACCESS_KEY": SECRET,
    }
    command = [SCRIPTS / "s3.sh", folder, str(port)]
    with pytest.MonkeyPatch.context() as patch, ExitStack() as cleanup:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in variables.items():
            patch.setenv(name, value)
        process = cleanup.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        cleanup.callback(process.kill)
        store = fs.S3FileSystem(
            endpoint_override=endpoint, region="us-east-1", allow_bucket_creation=True
        )
        deadline = time.monotonic() + 120
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError):
                store.create_dir("tests")
                Storage().write_text("s3://tests/ready", "yes")
                break
            time.sleep(0.2)
        yield store
