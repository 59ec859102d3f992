"""Schemathesis on the served OpenAPI document: no request gets a 5xx, or an answer that the document does not allow.

Generated names alone would only ever get a 404, so each operation has a scene of its own, whose real names and
ids replace most of the generated ones. The server can reach nothing but its sandbox, and no redirect is followed.

VARVE_TEST_FUZZ_CASES makes the run longer, and VARVE_TEST_FUZZ_SEED makes it another.
"""

import os
import random
from collections import Counter
from urllib.parse import quote

import hypothesis
import pytest
import requests
import schemathesis
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.core.control import SkipTest
from schemathesis.core.failures import FailureGroup
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from harness.rest import basic_auth
from harness.scene import Stage

# For each operation: this many that fit the document, and half as many that do not.
CASES = int(os.environ.get("VARVE_TEST_FUZZ_CASES", "10"))
SEED = int(os.environ.get("VARVE_TEST_FUZZ_SEED", "1"))
CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
# The server has its admin already and no provider, and so small a job has usually ended before it can be cancelled.
MAY_ALWAYS_REFUSE = {"setup", "oidcLogin", "oauthCallback", "stsLogin", "importCancel", "cancelGarbageCollection"}
EXTREME_NUMBERS = [0, -1, 2**31, 2**32, 2**53, 2**63 - 1, -(2**63), 2**64 - 1]


def generate(operation, mode, count):
    """The simplest case comes first. An operation that takes no input has no case that breaks the document."""
    cases = []

    @hypothesis.seed(SEED)
    @hypothesis.settings(
        max_examples=count,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(operation.as_strategy(generation_mode=mode))
    def collect(case):
        cases.append(case)

    try:
        collect()
    except (hypothesis.errors.Unsatisfiable, SkipTest):
        assert mode == GenerationMode.NEGATIVE
    return cases


def blend(generated, values, choose, spell=lambda value: value):
    """Replaces fields of `generated` with what `choose` picks among their stand-ins, unless it picks none."""
    if not isinstance(generated, dict):
        return generated

    def field(name, value):
        choice = choose(values.get(name, EXTREME_NUMBERS + [1] * 8 if type(value) is int else [None]))
        return value if choice is None else spell(choice)

    return {name: field(name, value) for name, value in generated.items()}


def cases_of(operation, values):
    chance = random.Random(f"{SEED} {operation.label}")

    def usually_the_first(choices):
        return chance.choices([choices[0], chance.choice(choices), None], weights=[6, 3, 1])[0]

    cases = generate(operation, GenerationMode.POSITIVE, CASES)
    for number, case in enumerate(cases + generate(operation, GenerationMode.NEGATIVE, CASES // 2)):
        choose = usually_the_first if number else lambda choices: choices[0]
        case.path_parameters = blend(case.path_parameters, values, choose, lambda value: quote(str(value), safe=""))
        case.query = blend(case.query, values, choose)
        case.headers = type(case.headers)(blend(dict(case.headers), values, choose))
        if not number and "base" in values:
            # A migrated branch needs the base that a migrated commit may lack.
            case.body |= {"base": None}
        case.body = blend(case.body, values, choose)
        yield case


@pytest.mark.timeout(240 + 20 * CASES)
def test_no_request_breaks_the_server_or_its_document(sandbox, monkeypatch):
    # Hypothesis and Schemathesis keep caches in the working directory.
    monkeypatch.chdir(sandbox.directory)
    stage = Stage(sandbox)
    lake = stage.lake
    schema = schemathesis.openapi.from_url(f"{lake.url}/api/v1/openapi.json")
    schema.config.generation.update(with_security_parameters=False)

    faults, statuses, never_succeeded = {}, Counter(), set()
    with requests.Session() as session:
        for operation in (found.ok() for found in schema.get_all_operations()):
            name = operation.definition.raw["operationId"]
            values = stage.scene(name, operation.path).values
            never_succeeded.add(name)
            for case in cases_of(operation, values):
                response = case.call(session=session, headers=basic_auth(lake.keys), allow_redirects=False)
                statuses[response.status_code] += 1
                if response.status_code < 300:
                    never_succeeded.discard(name)
                try:
                    case.validate_response(response, checks=CHECKS)
                except FailureGroup as failure:
                    faults.setdefault(name, failure.message)
    print(f"{statuses.total()} cases, by status: {dict(sorted(statuses.items()))}")
    assert not faults, "\n\n".join(f"{name}: {fault}" for name, fault in faults.items())
    assert never_succeeded <= MAY_ALWAYS_REFUSE
