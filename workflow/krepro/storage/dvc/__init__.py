"""Access the DVC project around a workspace: its settings, its cache, its remotes and commands.

DVC is imported only when it is needed. A light install has no DVC. Its checks still run, but they
know nothing about the cache and the remotes.

DVC's public interface is its command line and `dvc.api`. `push` and `repro` use the command line.
`dvc.api` can neither read the settings nor reach a blob by its MD5, and starting DVC takes longer
than an `add` does. So krepro relies on the following internals.

- `dvc.config`: `Config` with its `read` and `edit`, `ConfigError` and `RemoteNotFoundError`.
- `dvc.config_schema.RelPath`, which marks a path that the config stores as relative.
- `dvc.fs`: `get_cloud_fs` and `LocalFileSystem`, to resolve a remote's URL.
- `dvc.repo.Repo`: its `_wait_for_lock` option, `add` and `cloud.get_remote`.
- For `add_changes`: `dvc.repo.lock_repo`; a `Repo`'s `index`, `check_graph`, `dvcignore.find` and
  `scm_context`; an output's `fs_path`, `stage` and `ignore`; and its cache's `add_bytes`, `protect`
  and `oid_to_path`.
- `dvc.logger.set_loggers_level`, to silence `add`.
- A remote's `path` and `fs`: the methods that `RemoteFiles` calls, and the name of the error for a
  missing plugin.
- The modules in `_IMPORTED_BY_ADD`, which are only preloaded and may be absent.
- `dvc.cli.main`, `dvc.stage.run._run` and `StageCmdFailedError`, to run a stage without a shell.

No other package imports DVC. pyproject.toml caps DVC at the newest release that is tested, and
`make test-newest` tries any later one.
"""
