"""The nodes as grpcio sees them, with nothing of Varve's but what reflection gives it."""

from contextlib import ExitStack

import grpc
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from harness.nodes import Nodes
from harness.operator import CLUSTER_SECRET
from harness.polling import DEADLINE_SECONDS, wait_for

SECRET = [("authorization", f"Bearer {CLUSTER_SECRET}")]


class Client:
    def __init__(self, channel):
        self._channel = channel
        self._pool = descriptor_pool.DescriptorPool()
        self._files = set()

    def reflect(self, metadata=SECRET, **question):
        stub = reflection_pb2_grpc.ServerReflectionStub(self._channel)
        questions = iter([reflection_pb2.ServerReflectionRequest(**question)])
        (answer,) = stub.ServerReflectionInfo(questions, metadata=metadata, timeout=DEADLINE_SECONDS)
        return answer

    def call(self, name, metadata=SECRET, **fields):
        """Calls a unary method of `varve.admin.v1.Admin`."""
        self._learn(file_containing_symbol="varve.admin.v1.Admin")
        method = self._pool.FindServiceByName("varve.admin.v1.Admin").methods_by_name[name]
        request, reply = map(message_factory.GetMessageClass, [method.input_type, method.output_type])
        call = self._channel.unary_unary(f"/varve.admin.v1.Admin/{name}", request.SerializeToString, reply.FromString)
        return call(request(**fields), metadata=metadata, timeout=DEADLINE_SECONDS)

    def serving(self, services=("", "varve.admin.v1.Admin", "varve.Metadata")):
        """Which services are healthy, asked with no secret."""
        stub = health_pb2_grpc.HealthStub(self._channel)

        def is_serving(service):
            request = health_pb2.HealthCheckRequest(service=service)
            reply = stub.Check(request, wait_for_ready=True, timeout=DEADLINE_SECONDS)
            return {reply.SERVING: True, reply.NOT_SERVING: False}[reply.status]

        return set(filter(is_serving, services))

    def _learn(self, **question):
        for encoded in self.reflect(**question).file_descriptor_response.file_descriptor_proto:
            file = descriptor_pb2.FileDescriptorProto.FromString(encoded)
            if file.name not in self._files:
                self._files.add(file.name)
                for dependency in file.dependency:
                    self._learn(file_by_filename=dependency)
                self._pool.Add(file)


@pytest.fixture
def group(sandbox):
    return Nodes(sandbox)


@pytest.fixture
def clients(group):
    options = [("grpc.enable_http_proxy", 0), ("grpc.initial_reconnect_backoff_ms", 100)]
    with ExitStack() as stack:
        yield {at: Client(stack.enter_context(grpc.insecure_channel(f"ipv4:{at}", options))) for at in group.nodes}


def failure(call, *arguments, **keywords):
    with pytest.raises(grpc.RpcError) as raised:
        call(*arguments, **keywords)
    return raised.value


def test_reflection_and_the_secret_are_enough_to_operate(group, clients):
    group.start_nodes()
    status, follower = wait_for("a leader", group.status), group.followers()[0]
    leader, client = status["leader"], clients[status["leader"]]
    services = {service.name for service in client.reflect(list_services="").list_services_response.service}
    assert services >= {"varve.admin.v1.Admin", "varve.Metadata", "grpc.health.v1.Health"}

    reply = client.call("Status")
    assert (reply.cluster_id, reply.leader_id) == (status["cluster_id"], group.ids()[leader])
    assert {member.address: member.id for member in reply.members} == group.ids()

    for metadata in [[], [("authorization", "Bearer wrong")], [("authorization", CLUSTER_SECRET)]]:
        assert failure(client.reflect, metadata, list_services="").code() == grpc.StatusCode.UNAUTHENTICATED
        assert failure(client.call, "Status", metadata).code() == grpc.StatusCode.UNAUTHENTICATED
        assert failure(client.call, "Remove", metadata, member=follower).code() == grpc.StatusCode.UNAUTHENTICATED
    assert group.ids().keys() == group.nodes.keys()

    redirect = failure(clients[follower].call, "TransferLeadership", member=follower)
    assert redirect.code() == grpc.StatusCode.UNAVAILABLE
    assert leader in redirect.details()
    assert dict(redirect.trailing_metadata())["varve-leader"] == leader
    assert failure(client.call, "Promote", member="12345").code() == grpc.StatusCode.NOT_FOUND
    assert failure(client.call, "AddLearner", address="no port").code() == grpc.StatusCode.INVALID_ARGUMENT
    assert client.call("TransferLeadership", member=follower).address == follower == group.leader()


def test_health_follows_the_quorum_and_the_leader(group, clients):
    def wait_until_led_by(leader):
        expected = dict.fromkeys(group.nodes, {"", "varve.admin.v1.Admin"}) | {
            leader: {"", "varve.admin.v1.Admin", "varve.Metadata"}
        }
        wait_for(
            f"health to show {leader} leading", lambda: {at: it.serving() for at, it in clients.items()} == expected
        )

    first, *others = group.nodes
    group.nodes[first].start()
    assert clients[first].serving() == {"varve.admin.v1.Admin"}
    assert failure(clients[first].serving, ["x" * 2000]).code() == grpc.StatusCode.OUT_OF_RANGE
    for address in others:
        group.nodes[address].start()
    group.wait_until_caught_up()
    wait_until_led_by(group.leader())
    leader = group.operator.json("cluster", "transfer-leader")["address"]
    wait_until_led_by(leader)

    for address in group.followers():
        group.nodes[address].kill()
    wait_for("health to show no quorum", lambda: clients[leader].serving() == {"varve.admin.v1.Admin"})
