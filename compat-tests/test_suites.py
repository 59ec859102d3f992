"""The suites that `make test` does not run can still start."""

import re
import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

HERE = Path(__file__).parent


def pinned(requirements):
    return set(re.findall(r"^([\w-]+)==", (HERE / requirements).read_text(), re.MULTILINE))


def test_the_shared_fixtures_import_nothing_that_the_spark_suite_lacks():
    lacking = pinned("requirements.txt") - pinned("spark/requirements.txt")
    modules = [module for module, packages in packages_distributions().items() if lacking.issuperset(packages)]
    assert "playwright" in modules
    program = f"import sys; sys.modules.update(dict.fromkeys({modules})); import conftest"
    subprocess.run([sys.executable, "-c", program], cwd=HERE, check=True)
