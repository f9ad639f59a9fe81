"""What other tools make of openapi.yaml: a generated client, and generated requests."""

import importlib
import io
import subprocess
import sys
from pathlib import Path

import pytest

from conftest import Server


class Generated:
    """Calls the generated client's operations by name, and notes which."""

    def __init__(self, url):
        self.package = importlib.import_module("joind_client")
        self.models = importlib.import_module("joind_client.models")
        self.client = self.package.Client(base_url=url)
        modules = Path(self.package.__file__).parent.glob("api/*/[!_]*.py")
        self.groups = {module.stem: module.parent.name for module in modules}
        self.called = set()

    def file(self, content, name=None):
        return self.package.types.File(payload=io.BytesIO(content), file_name=name)

    def __getattr__(self, operation):
        def call(*path, **arguments):
            module = importlib.import_module(f"joind_client.api.{self.groups[operation]}.{operation}")
            answer = module.sync_detailed(*path, client=self.client, **arguments)
            assert answer.status_code < 300, answer.content
            self.called.add(operation)
            return answer

        return call


@pytest.fixture
def api(server, tmp_path, monkeypatch):
    (tmp_path / "api.yaml").write_bytes(server.call("GET", "/openapi.yaml").content)
    command = ["generate", "--path", "api.yaml", "--meta", "none", "--output-path", "joind_client", "--fail-on-warning"]
    subprocess.run([Path(sys.executable).parent / "openapi-python-client", *command], cwd=tmp_path, check=True)
    monkeypatch.syspath_prepend(tmp_path)
    return Generated(server.url)


def test_a_generated_client_works_for_every_route(api):
    models = api.models
    read = {"quote_char": "'", "column_type": ["id:text"], "column_date_format": ["at:%d/%m/%Y %H:%M"]}
    people = api.put_dataset("people", body=api.file(b"id,name,at\n1,'Ada',01/02/2026 09:30\n"), **read).parsed
    assert [column.type_ for column in people.columns] == ["text", "text", "timestamp"]
    assert api.append_rows("people", body=api.file(b"id,name,at\n2,'Bo',\n"), **read).parsed.rows == 2
    api.append_rows("people", body=api.file(b"id,name,at\n3,Cy,\n"), by="id", **read)
    assert api.delete_rows("people", body=api.file(b"id\n3\n"), by="id").parsed.rows == 2

    towns = b"id,town\n1,Oslo\n"
    tus = {"tus_resumable": "1.0.0"}
    api.describe_uploads()
    upload = api.create_upload(upload_length=len(towns), **tus).headers["location"].rsplit("/", 1)[1]
    api.continue_upload(upload, body=api.file(towns), upload_offset=0, **tus)
    assert api.get_upload(upload, **tus).headers["upload-offset"] == str(len(towns))
    api.create_dataset(name="places", upload=upload)
    api.delete_upload(upload, **tus)
    api.change_dataset("places", body=models.DatasetChanges.from_dict({"name": "towns"}))
    assert api.get_dataset_content("towns").content == towns
    assert api.list_likely_keys("people", with_="towns").parsed.items[0].left == "id"

    body = {"from": "people", "joins": [{"dataset": "towns", "type": "left", "on": "id"}], "select": ["name", "town"]}
    spec = models.JobSpec.from_dict(body | {"report": True, "keep_inputs": True})
    assert len(api.create_plan(body=spec).parsed.columns) == 2
    job = str(api.create_job(body=spec).parsed.id)
    assert api.get_job(job, wait=60).parsed.status == "succeeded"
    assert api.get_result(job).content == b"name,town\nAda,Oslo\nBo,\n"
    assert api.get_report(job).parsed.joins[0].left.unmatched_rows == 1
    assert api.create_report(body=spec).parsed.joins[0].left.unmatched_rows == 1
    assert api.get_result_content(job).content == api.get_result(job).content
    assert api.get_unmatched_rows(job).content == b"id,name,at\n2,Bo,\n"
    assert api.get_me().parsed.workspace == "default"
    assert api.get_result_file(job, api.list_result_files(job).parsed.items[0].path).content.startswith(b"name")

    lookup = models.JobSpec.from_dict({"from": {"rows": [{"id": 1}]}, "joins": body["joins"]})
    assert b'{"id":1,"town":"Oslo"}' in api.join_files(body=lookup).content
    files = [api.file(towns, name) for name in ("a.csv", "b.csv", "c.csv")]
    assert api.join_files(body=models.JoinForm(on="id", files=files)).content.startswith(b"id,town,town_b,town_c\n")
    assert api.join_files(body=models.JoinForm(left=api.file(towns, "a.csv"))).content == towns

    view = models.ViewSpec.from_dict({"job": body | {"where": "id >= $least", "params": {"least": 1}}})
    assert api.put_view("homes", body=view).parsed.required_params == []
    assert api.get_view_content("homes").content == api.get_result(job).content
    call = models.ViewCall.from_dict({"params": {"least": 2}})
    assert b"Ada" not in api.call_view("homes", body=call).content
    assert api.create_view_job("homes", body=call, wait=60).parsed.status == "succeeded"
    assert api.list_views().parsed.items[0].name == "homes"

    for operation in ("get_view", "create_view_link", "delete_view"):
        getattr(api, operation)("homes")
    for operation in ("get_result_rows", "create_result_link", "cancel_job", "delete_job"):
        getattr(api, operation)(job)
    for operation in ("get_dataset", "get_dataset_rows", "list_rejects", "create_dataset_link", "delete_dataset"):
        getattr(api, operation)("towns")
    for operation in ("list_datasets", "list_jobs", "list_connections", "get_health", "get_readiness", "get_metrics"):
        getattr(api, operation)()
    assert api.called == set(api.groups)


def test_generated_requests_get_the_answers_that_are_described(tmp_path):
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance,use_after_free"
    with Server(tmp_path) as server:
        server.upload("id,name\n1,Ada\n", "users")
        server.upload("id,city\n1,Oslo\n", "addresses")
        command = ["run", f"{server.url}/openapi.yaml", "--phases", "examples,fuzzing,stateful", "--checks", checks]
        command += ["--max-examples", "10", "--seed", "1", "--suppress-health-check", "all"]
        subprocess.run([Path(sys.executable).parent / "schemathesis", *command], cwd=tmp_path, check=True)
    assert "panic" not in server.log.read_text()
