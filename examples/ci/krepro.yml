# Checks a krepro workspace with no secret, and publishes the objects of the default branch.
# To upgrade krepro here, delete the workspace's ci/ and run `krepro init . --ci` with the new one.
name: krepro

# Never add pull_request_target: a pull request's kernel sources are code, and would run with secrets.
on:
  pull_request:
  push:
  schedule:
    - cron: "17 3 * * 1"

permissions:
  contents: read

env:
  WORKSPACE: "."
  DVC_NO_ANALYTICS: "1"
  # Both are optional. Write them here, since a fork's pull request gets no variable of the repository.
  KREPRO_SHARED_CACHE: "" # such as s3://bucket/cache
  AWS_ENDPOINT_URL: "" # for a store other than Amazon's
  AWS_EC2_METADATA_DISABLED: "true"

jobs:
  audit:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      FSSPEC_S3_ANON: "true" # This job reads the shared cache as anyone may.
    outputs:
      has_shared_remote: ${{ steps.remote.outputs.is_shared }}
    defaults:
      run:
        working-directory: ${{ env.WORKSPACE }}
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # `krepro diff` and `krepro audit --since` read the history
          submodules: recursive
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"

      - name: Install krepro and the compilers, from hashed files
        run: |
          bin="$RUNNER_TEMP/krepro/bin"
          python -m venv "$RUNNER_TEMP/krepro"
          "$bin/python" -m pip install --quiet --require-hashes -r ci/bootstrap.lock
          install=("$bin/uv" pip install --quiet --python "$bin/python" --no-deps --no-build-isolation)
          "${install[@]}" --require-hashes -r ci/pipeline.lock -r ci/s3.lock
          "${install[@]}" --compile-bytecode ci/krepro-*.whl
          "$bin/krepro" toolchain install
          echo "$bin" >> "$GITHUB_PATH"

      # A bucket that lets anyone read spares this job the compiles of unchanged objects.
      - name: Look at the remote's settings
        id: remote
        run: |
          settings=$(dvc config --project --list)
          sed -n 's|^remote\.\(.*\)\.url=s3://.*|\1|p' <<< "$settings" | while read -r name; do
            dvc remote modify --local "$name" allow_anonymous_login true
          done
          # Only the remotes that this workspace's pointers name count.
          names=$(git grep -h '^ *remote: ' -- '*.dvc' | awk '{print "remote." $2 ".url="}' | sort -u)
          default=$(sed -n 's|^core\.remote=\(.*\)|remote.\1.url=|p' <<< "$settings")
          if grep -iF "${names:-$default}" <<< "$settings" | grep -q '://'; then
            echo "is_shared=true" >> "$GITHUB_OUTPUT"
          else
            echo "::notice::Nothing is published, as .dvc/config names no remote that a runner can reach."
          fi

      # An author accepts a regression with `krepro diff --accept`. Drop a kind to stop failing on it.
      - name: Show what the change does to the objects, and fail if they got worse
        if: github.event_name == 'pull_request'
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: >-
          krepro diff "$BASE...HEAD" --fail-on spills,scratch,occupancy,abi,removed
          --format markdown >> "$GITHUB_STEP_SUMMARY"

      - name: Audit, and rebuild, lint and run every object that the pull request changes
        if: ${{ !cancelled() && github.event_name == 'pull_request' }}
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: krepro audit --no-data --junit build/audit.xml --since "$BASE"

      - name: Audit, and rebuild a sample or, once a week, everything
        if: ${{ !cancelled() && github.event_name != 'pull_request' }}
        env:
          SAMPLE: ${{ github.event_name == 'schedule' && 'all' || '50' }}
        run: krepro audit --no-data --junit build/audit.xml --rebuild "$SAMPLE" --seed "$GITHUB_RUN_NUMBER"

      # In a pull request, the results are cached by now. Otherwise lint compiles what it cannot download.
      - name: Lint the objects that changed or, once a week, all of them
        if: ${{ !cancelled() }}
        env:
          BASE: ${{ github.event.pull_request.base.sha || github.event.before }}
        run: |
          revisions=HEAD
          if git merge-base "$BASE" HEAD > /dev/null 2>&1; then revisions="$BASE...HEAD"; fi
          krepro lint --rev "$revisions" --sarif build/lint.sarif

      - name: Write the report
        if: ${{ !cancelled() }}
        run: krepro report --no-data

      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: krepro
          path: |
            ${{ env.WORKSPACE }}/build/audit.xml
            ${{ env.WORKSPACE }}/build/lint.sarif
            ${{ env.WORKSPACE }}/build/report.html
            ${{ env.WORKSPACE }}/build/rebuild

  # It checks each folder itself, so a fault that the audit found holds back no other folder.
  # It has no concurrency group, since GitHub would then drop a waiting run. Runs can safely overlap.
  publish:
    needs: audit
    if: >-
      !cancelled() && github.event_name == 'push'
      && github.ref == format('refs/heads/{0}', github.event.repository.default_branch)
      && !github.event.repository.fork
      && needs.audit.outputs.has_shared_remote == 'true'
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    environment: krepro-publish # It holds the secrets. Allow only the default branch to use it.
    defaults:
      run:
        working-directory: ${{ env.WORKSPACE }}
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # the history says which objects were published before
          submodules: recursive
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"

      - name: Install krepro and the compilers, from hashed files
        run: |
          bin="$RUNNER_TEMP/krepro/bin"
          python -m venv "$RUNNER_TEMP/krepro"
          "$bin/python" -m pip install --quiet --require-hashes -r ci/bootstrap.lock
          install=("$bin/uv" pip install --quiet --python "$bin/python" --no-deps --no-build-isolation)
          "${install[@]}" --require-hashes -r ci/pipeline.lock -r ci/s3.lock
          "${install[@]}" --compile-bytecode ci/krepro-*.whl
          "$bin/krepro" toolchain install
          echo "$bin" >> "$GITHUB_PATH"

      # Kernel sources and references run in a sandbox here, which keeps these variables from them.
      - name: Build what the remote lacks, check it, and upload it
        env:
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
          KREPRO_SHARED_CACHE_WRITE: "1"
        run: krepro publish --from-source

      - uses: actions/upload-artifact@v7
        if: ${{ failure() }}
        with:
          name: krepro-publish
          path: ${{ env.WORKSPACE }}/build/rebuild
          if-no-files-found: ignore
