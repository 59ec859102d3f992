"""More requests than a gateway can serve."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

from botocore.exceptions import ClientError

from harness.polling import wait_for
from harness.repository import BINARY
from harness.rest import status_of
from harness.serve import Serve

WRITERS = 300


def test_a_refused_write_has_not_run_and_the_others_are_kept(sandbox):
    serve = Serve(sandbox, "--max-requests", "1")
    repo, s3 = serve.lake.new_repository(), serve.lake.s3
    numbers, done, written, refusals = itertools.count(), threading.Event(), [], set()

    def over_rest(path):
        response = repo.send("POST", "/branches/main/objects", path=path, body=b"x", headers=BINARY)
        if response.status != 201:
            return response.status, response.headers.get("Retry-After"), response.json()["message"]
        return None

    def over_s3(path):
        try:
            s3.put_object(**repo.at(f"main/{path}"), Body=b"x")
        except ClientError as error:
            about, code = error.response["ResponseMetadata"], error.response["Error"]["Code"]
            return about["HTTPStatusCode"], about["HTTPHeaders"].get("retry-after"), code
        return None

    def flood(write):
        while not done.is_set():
            path = str(next(numbers))
            if refusal := write(path):
                refusals.add(refusal)
            else:
                written.append(path)

    with ThreadPoolExecutor(WRITERS) as pool:
        writers = [pool.submit(flood, over_rest if writer % 10 else over_s3) for writer in range(WRITERS)]
        try:
            wait_for("refusals over both protocols", lambda: len(refusals) >= 2)
            assert (status_of(serve.address, "/_health"), status_of(serve.address, "/_ready")) == (200, 200)
        finally:
            done.set()
    for writer in writers:
        writer.result()
    assert refusals == {(503, "1", "SlowDown"), (503, "1", "too much work is waiting: slow down and try again")}
    assert repo.paths() == sorted(written)
