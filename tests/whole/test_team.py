"""A team's day against a real S3 server, with the steps of the workflow that `init --ci` writes."""

import json

import pytest

from support import Project
from support.github import GitHub
from support.kernels import OP, REFERENCE, SOURCE
from support.light import light_install
from support.minio import KEY, SECRET
from support.releases import key_pair

FOLDER = f"{OP}/gfx942"
BUCKET = "team"
SETTINGS = """\
producer: hip
source: twice.hip
targets: [gfx942]
reference: reference.py
name: "times{{FACTOR}}"
instances: [{rows}]
"""


class Team:
    """The stages of the day, in order."""

    def __init__(self, folder, minio, python):
        self.folder = folder
        self.minio = minio
        self.settings = {"AWS_ENDPOINT_URL": minio.url}
        self.settings["KREPRO_SHARED_CACHE"] = f"s3://{BUCKET}/cache"
        self.credentials = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
        self.upstream = Project(folder / "upstream")
        self.github = GitHub(
            self.upstream,
            folder / "github",
            python=python,
            secrets=self.credentials,
        )

    def a_maintainer_sets_up_the_repository(self):
        """Anyone may read the bucket. The default branch is not called main."""
        self.minio.client.create_bucket(Bucket=BUCKET)
        resources = [f"arn:aws:s3:::{BUCKET}", f"arn:aws:s3:::{BUCKET}/*"]
        rule = {"Effect": "Allow", "Principal": {"AWS": ["*"]}, "Resource": resources}
        rule["Action"] = ["s3:GetObject", "s3:ListBucket"]
        policy = json.dumps({"Version": "2012-10-17", "Statement": [rule]})
        self.minio.client.put_bucket_policy(Bucket=BUCKET, Policy=policy)

        upstream = self.upstream
        upstream.write(f"{OP}/twice.hip", SOURCE.replace("2 * x", "FACTOR * x"))
        upstream.write(f"{OP}/reference.py", REFERENCE.replace("2 * x", "spec.FACTOR * x"))
        upstream.write(f"{OP}/op.yaml", SETTINGS.format(rows="{FACTOR: 2}"))
        upstream.sh("git init -q -b trunk")
        upstream.krepro("init", ".", "--empty", "--ci", "--remote", f"s3://{BUCKET}/dvc")
        for name, value in self.settings.items():
            upstream.edit(".github/workflows/krepro.yml", f'{name}: ""', f"{name}: {value}")
        upstream.regenerate()
        upstream.commit("Add twice")
        writes = {"KREPRO_SHARED_CACHE_WRITE": "1", "KREPRO_CACHE_DIR": f"{self.folder}/new"}
        upstream.sh("krepro publish --from-source", **self.settings, **self.credentials, **writes)

    def a_fork_adds_an_object(self):
        self.fork = self.upstream.clone(self.folder / "fork")
        self.fork.write(f"{OP}/op.yaml", SETTINGS.format(rows="{FACTOR: 2}, {FACTOR: 3}"))
        self.fork.regenerate()
        self.fork.commit("Add a row")

    def its_pull_request_is_checked_with_no_credentials(self):
        before = self.stored_keys()
        jobs = self.github.pull_request(self.fork)
        assert list(jobs) == ["audit"]
        audit = jobs["audit"]
        assert not audit.failed, audit.log
        # The other object came from the remote. Both are checked, since op.yaml changed.
        assert "1 object rebuilt, 2 passed lint, 2 passed numerics" in audit.log
        assert "1 of 1 object clean (1 from the cache)" in audit.log
        assert "1 added" in audit.summary and self.stored_keys() == before

    def it_is_merged_and_cannot_be_pulled_yet(self):
        self.colleague = self.upstream.clone(self.folder / "colleague")
        self.colleague.env |= self.settings | self.credentials
        assert "has not been pulled" in self.colleague.sh("krepro status", check=False).out
        self.colleague.sh("dvc pull")

        self.before_the_merge = self.github.merge(self.fork)
        self.colleague.sh("git pull -q")
        assert self.colleague.sh("dvc pull", check=False).code == 1
        said = self.colleague.sh("krepro status", check=False).out
        assert "was never published" in said and "`krepro publish --from-source`" in said

    def the_push_publishes_it(self):
        jobs = self.github.push(self.before_the_merge)
        assert not jobs["audit"].failed, jobs["audit"].log
        publish = jobs["publish"]
        assert not publish.failed, publish.log
        assert "1 of them uploaded; 1 object compiled; 2 objects passed lint" in publish.log
        assert "2 objects passed numerics" in publish.log

    def a_colleague_pulls_it(self):
        self.colleague.sh("dvc pull && krepro status")
        assert self.colleague.tree(FOLDER) == self.fork.tree(FOLDER)

    def a_second_runner_compiles_nothing(self):
        """It has no credentials, has pulled nothing, and starts with an empty local cache."""
        runner = self.upstream.clone(self.folder / "runner")
        runner.env |= self.settings | {"FSSPEC_S3_ANON": "true"}
        before = self.stored_keys()
        said = runner.sh("snakemake regen && krepro numerics && krepro lint").text
        assert "warning" not in said, said
        counts = runner.last_regeneration
        assert (counts["compiled"], counts["cached"]) == (0, 2)
        counts = runner.krepro("cache", "--json").json
        assert (counts["shared_hits"], counts["misses"]) == (6, 0)
        assert runner.tree(FOLDER) == self.fork.tree(FOLDER)
        assert not runner.dirty() and self.stored_keys() == before

    def the_colleague_makes_a_release(self):
        self.receiver = Project(self.folder / "receiver")
        self.receiver.root.mkdir()
        _, private, public = key_pair(self.folder, "key")
        self.receiver.write("key.pub", public.read_bytes())
        self.colleague.sh(f"krepro release --out '{self.receiver / 'v1'}' --key '{private}'")

    def a_receiver_verifies_it_in_a_light_install(self):
        """With no clone, no server, and no program on the path."""
        verify = f"{light_install(self.folder / 'light')} verify v1 --key key.pub --json"
        answer = self.receiver.sh(verify, PATH="").json
        assert answer["commit"] == self.upstream.sh("git rev-parse HEAD").out.strip()
        assert (answer["objects"], answer["origin_checked"]) == (2, True)
        assert answer["checks"]["numerics"] == answer["checks"]["lint"] == {"passed": 2}

        self.receiver.flip("v1/gfx942.tar.zst")
        assert self.receiver.sh(verify, PATH="", check=False).code == 1

    def stored_keys(self):
        return {
            item["Key"] for item in self.minio.client.list_objects_v2(Bucket=BUCKET)["Contents"]
        }


@pytest.mark.long
def test_from_a_forks_pull_request_to_a_verified_release(tmp_path, minio, toolchain):
    team = Team(tmp_path, minio, toolchain.python)
    team.a_maintainer_sets_up_the_repository()
    team.a_fork_adds_an_object()
    team.its_pull_request_is_checked_with_no_credentials()
    team.it_is_merged_and_cannot_be_pulled_yet()
    team.the_push_publishes_it()
    team.a_colleague_pulls_it()
    team.a_second_runner_compiles_nothing()
    team.the_colleague_makes_a_release()
    team.a_receiver_verifies_it_in_a_light_install()
