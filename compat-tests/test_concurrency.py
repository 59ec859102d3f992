"""Clients that race each other, or leave early."""

import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from botocore.exceptions import ClientError

from harness.cluster import Cluster
from harness.polling import wait_for
from harness.rest import basic_auth
from harness.wire import Exchange

RACERS = 32


def test_put_if_absent_has_one_winner_during_commits(lake, repo):
    clients, start, done = lake.s3_clients, threading.Barrier(RACERS), threading.Event()

    def put(path, racer):
        start.wait()
        try:
            clients[racer % len(clients)].put_object(**repo.at(f"main/{path}"), Body=b"%d" % racer, IfNoneMatch="*")
        except ClientError as error:
            return error.response["ResponseMetadata"]["HTTPStatusCode"]
        return 200

    def keep_committing():
        count = 0
        while not done.is_set():
            count += 1
            repo.commit("main", {"counter": b"%d" % count})
        return count

    with ThreadPoolExecutor(RACERS + 1) as pool:
        commits = pool.submit(keep_committing)
        try:
            for path in [f"log/{version}.json" for version in range(5)]:
                statuses = list(pool.map(put, [path] * RACERS, range(RACERS)))
                assert Counter(statuses) == {200: 1, 412: RACERS - 1}
                assert repo.read("main", path) == b"%d" % statuses.index(200)
        finally:
            done.set()
        assert commits.result() > 0


def test_two_hundred_merges_queue_without_a_retry(lake, repo):
    names = [f"job-{number:03}" for number in range(200)]
    routes = [repo.through(lake.gateways[number % len(lake.gateways)]) for number in range(len(names))]

    def prepare(route, name):
        route.branch(name)
        route.commit(name, {name: name.encode()})

    with ThreadPoolExecutor(RACERS) as pool:
        list(pool.map(prepare, routes, names))
        merges = list(pool.map(lambda route, name: route.merge(name, "main")["reference"], routes, names))
    assert repo.paths() == names
    assert sorted(repo.log(first_parent=True)[:-1]) == sorted(merges)


def test_a_commit_lands_whole_after_its_client_disconnects(sandbox, minio):
    def last_log_index():
        return wait_for("a leader", cluster.status)["last_log_index"]

    cluster = Cluster(sandbox, minio)
    lake, repo = cluster.lake, cluster.lake.new_repository()
    paths = [f"{number:03}" for number in range(100)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda path: repo.upload("main", path, b""), paths))
    parent, before = repo.head(), last_log_index()

    body = json.dumps({"message": "Nobody waits for this"}).encode()
    headers = basic_auth(lake.keys) | {"content-type": "application/json", "content-length": str(len(body))}
    # With the blockstore frozen, the commit can begin, by sealing the staged changes, but cannot store its tree.
    with minio.process.frozen():
        with Exchange(lake.address, "POST", f"{repo.base}/branches/main/commits", headers) as exchange:
            exchange.send(body)
            wait_for("the commit to begin", lambda: last_log_index() > before)
        assert repo.head() == parent

    wait_for("the commit to land", lambda: repo.head() != parent)
    assert repo.log()[1:] == [parent]
    assert (repo.paths("main@"), repo.uncommitted()) == (paths, {})
