"""What the first release stored. Its files were made by that release's own code, and are never made again.

format-1.db.gz is an embedded service's database at schema 0001, with a generated skeleton dataset, a `tiny` model of it
and that model's export. paused-1.db.gz is one at schema 0002, from `benchmarks.upgrade`, which also has a paused
training. specs-1.json.gz has every pipeline's presets as that release froze them.
"""

import gzip
import json
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

import migrations
from models.core.config import ModelConfig
from models.tasks import PIPELINES
from store import jobs, projects, schema
from store.handle import Store
from store.settings import Settings
from tests.support.running import ended, events_of
from tests.support.service import Service


def unpacked(name):
    return gzip.decompress(Path(__file__).with_name(name).read_bytes())


def test_its_specs_mean_what_they_did():
    def contains(now, then):
        return all(
            contains(now[key], value) if isinstance(value, dict) else now[key] == value for key, value in then.items()
        )

    for pipeline, presets in json.loads(unpacked("specs-1.json.gz")).items():
        for spec in presets.values():
            stored = {
                "format_version": 1,
                "pipeline": pipeline,
                "spec": spec,
                "classes": [],
                "details": {},
                "thresholds": {},
            }
            read = ModelConfig.from_json(stored, PIPELINES).to_json()["spec"]
            assert contains(read, spec)
            assert not read["data"]["int8_features"]


def test_its_database_opens_and_everything_in_it_can_be_built_on(tmp_path):
    (home := tmp_path / "home").mkdir()
    (home / "tuneyard.db").write_bytes(unpacked("format-1.db.gz"))
    with Service(home) as service, service.client() as client:
        exported, trained = client.jobs()
        for job in (exported, trained):
            assert client.download_all(job.id, tmp_path / job.action)
            assert ended(client, client.submit("evaluate", parent_id=job.id).id).metrics == pytest.approx(job.metrics)
        inferred = ended(client, client.submit("infer", parent_id=trained.id).id)
        key = json.loads(client.download(inferred.id, "predictions.jsonl", tmp_path).read_text().splitlines()[0])[
            "file"
        ]
        version = client.remove_samples(trained.dataset_id, [key])
        gate = {"baseline_id": exported.id, "gates": [{"metric": "top1", "max_drop": 1}]}
        then = [{"action": "evaluate", "spec": gate}, {"action": "export"}]
        child = client.submit("train", parent_id=trained.id, dataset_id=version.id, then=then)
        ended(client, child.chain[-1])
        assert (
            sum(client.dataset(version.id).splits.values())
            == sum(client.dataset(trained.dataset_id).splits.values()) - 1
        )


def test_its_model_exports_with_the_same_scores_and_its_paused_job_resumes(tmp_path):
    (home := tmp_path / "home").mkdir()
    (home / "tuneyard.db").write_bytes(unpacked("paused-1.db.gz"))
    with Service(home) as service, service.client() as client:
        paused, exported, trained = client.jobs()
        assert (
            ended(client, client.submit("export", parent_id=trained.id).id).metrics == exported.metrics == {"top1": 1}
        )
        client.resume(paused.id)
        assert ended(client, paused.id).metrics == {"top1": 1}
        told = [event.message for event in events_of(client, paused.id, "resumed")]
        assert f"Resumed from the checkpoint of step {paused.progress.step}." in told


def test_its_jobs_survive_the_migration_on_postgres(postgres, tmp_path):
    store = Store(Settings(home=tmp_path, database_url=postgres.new_database()))
    (old := tmp_path / "old.db").write_bytes(unpacked("format-1.db.gz"))
    config, tables = Config(), sa.MetaData()
    config.set_main_option("script_location", migrations.__path__[0])
    with closing(store), sa.create_engine(f"sqlite:///{old}", poolclass=sa.NullPool).connect() as source:
        tables.reflect(source, only=["projects", "jobs"])
        with store.db.exclusive() as db:
            config.attributes["connection"] = db
            command.upgrade(config, "0001")
            for table in tables.sorted_tables:
                db.execute(table.insert(), [row._asdict() for row in source.execute(table.select())])
        assert schema.migrate(store)
        found = jobs.page(store, projects.ensure(store).id).items
    assert [(job.action, job.status, job.trial) for job in found] == [
        ("export", "succeeded", None),
        ("train", "succeeded", None),
    ]
