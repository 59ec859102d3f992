"""Every operation of lakeFS's Python SDK is in the served OpenAPI document, or is refused with a reason."""

import inspect
import re
from dataclasses import dataclass

import lakefs_sdk
import pytest

SUFFIX = "_with_http_info"
PLACEHOLDER = re.compile(r"{\w+}")


@dataclass(frozen=True)
class Operation:
    method: str
    # With `{}` for each parameter, whose names may differ.
    route: str
    parameters: frozenset
    successes: frozenset


def sdk_operations():
    """Read from the generated methods' source, which is the only place where the SDK has them."""
    for _, api in inspect.getmembers(lakefs_sdk, inspect.isclass):
        for name in [name for name in vars(api) if name.endswith(SUFFIX)]:
            source = inspect.getsource(getattr(api, name))
            ((route, method),) = re.findall(r"call_api\(\s*'(.+?)', '(\w+)'", source)
            parameters = [("query", found) for found in re.findall(r"_query_params.append\(\('(.+?)'", source)]
            parameters += [("header", found) for found in re.findall(r"_header_params\['(.+?)'\] = _params", source)]
            successes = re.findall(r"'(2\d\d)': ", source)
            operation = Operation(method, PLACEHOLDER.sub("{}", route), frozenset(parameters), frozenset(successes))
            yield name.removesuffix(SUFFIX), operation


@pytest.fixture(scope="module")
def operations():
    found = dict(sdk_operations())
    assert len(found) > 120
    assert found["get_object"].parameters >= {("query", "presign"), ("header", "Range")}
    return found


@pytest.fixture
def documented(lake):
    paths = lake.rest.call("GET", "/openapi.json")["paths"]
    return {
        (method.upper(), PLACEHOLDER.sub("{}", route)): description
        for route, methods in paths.items()
        for method, description in methods.items()
    }


def test_a_documented_operation_has_the_sdks_parameters_and_statuses(operations, documented):
    lacking = {}
    for name, operation in operations.items():
        if description := documented.get((operation.method, operation.route)):
            parameters = {(parameter["in"], parameter["name"]) for parameter in description["parameters"]}
            lacking[name] = (operation.parameters - parameters) | (operation.successes - set(description["responses"]))
    assert len(lacking) > 70
    assert {name: what for name, what in lacking.items() if what} == {}


def test_any_other_operation_answers_501_with_a_reason(lake, unchanged_repo, operations, documented):
    answers = {}
    for name, operation in operations.items():
        if (operation.method, operation.route) not in documented:
            response = lake.rest.send(operation.method, operation.route.replace("{}", unchanged_repo.name))
            answers[name] = response.status, response.json()["message"].partition(": ")[2]
    assert answers
    assert {name: answer for name, answer in answers.items() if answer[0] != 501 or not answer[1]} == {}
