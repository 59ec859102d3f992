"""MLflow, with an experiment's artifacts on a branch."""

import os

import mlflow
import pytest

MODEL = """
import mlflow


class Scale(mlflow.pyfunc.PythonModel):
    def load_context(self, context):
        with open(context.artifacts["factor"]) as file:
            self.factor = int(file.read())

    def predict(self, model_input: list[int]) -> list[int]:
        return [self.factor * value for value in model_input]


mlflow.models.set_model(Scale())
"""


@pytest.fixture(autouse=True)
def _experiment(lake, repo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_S3_ENDPOINT_URL", lake.url)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", lake.keys.id)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", lake.keys.secret)
    repo.branch("train")
    mlflow.set_tracking_uri(f"sqlite:///{tmp_path}/mlflow.db")
    mlflow.set_experiment(experiment_id=mlflow.create_experiment("fares", f"s3://{repo.name}/train/mlflow"))


def test_a_run_s_artifacts_are_logged_on_a_branch_and_loaded_from_any_ref(repo, tmp_path):
    # More than boto3 sends in one part.
    weights = os.urandom(9 << 20)
    (tmp_path / "weights.bin").write_bytes(weights)
    with mlflow.start_run() as run:
        mlflow.log_artifact("weights.bin", "model")
        mlflow.log_dict({"rmse": 0.5}, "reports/first try.json")
    run_id = run.info.run_id
    root = f"mlflow/{run_id}/artifacts"

    assert repo.paths("train") == [f"{root}/model/weights.bin", f"{root}/reports/first try.json"]
    assert repo.paths("main") == []
    listed = mlflow.MlflowClient().list_artifacts(run_id, "model")
    assert [(file.path, file.file_size) for file in listed] == [("model/weights.bin", len(weights))]
    mlflow.artifacts.download_artifacts(run_id=run_id, dst_path="loaded")
    assert (tmp_path / "loaded/model/weights.bin").read_bytes() == weights

    commit = repo.commit("train")
    repo.merge("train", "main")
    mlflow.MlflowClient().log_dict(run_id, {"rmse": 0.25}, "reports/first try.json")
    for ref, rmse in [("train", 0.25), ("main", 0.5), (commit, 0.5)]:
        assert mlflow.artifacts.load_dict(f"s3://{repo.name}/{ref}/{root}/reports/first try.json") == {"rmse": rmse}


def test_a_model_is_loaded_from_a_tag_after_its_branch_is_gone(repo, tmp_path):
    (tmp_path / "scale.py").write_text(MODEL)
    (tmp_path / "factor").write_text("3")
    with mlflow.start_run():
        model = mlflow.pyfunc.log_model(
            name="scale", python_model="scale.py", artifacts={"factor": "factor"}, pip_requirements=[]
        )
    assert mlflow.pyfunc.load_model(model.model_uri).predict([1, 2]) == [3, 6]

    repo.tag("v1", repo.commit("train"))
    repo.call("DELETE", "/branches/train", 204)
    tagged = f"s3://{repo.name}/v1/mlflow/models/{model.model_id}/artifacts"
    assert mlflow.pyfunc.load_model(tagged).predict([5]) == [15]
