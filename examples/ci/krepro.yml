# Audits a krepro workspace from git alone, with no remote and no secret.
# To upgrade krepro here, delete the workspace's ci/ and run `krepro init . --ci` with the new one.
name: krepro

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

jobs:
  audit:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    defaults:
      run:
        working-directory: ${{ env.WORKSPACE }}
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # `krepro diff` and `krepro trace` read the history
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
          "${install[@]}" --require-hashes -r ci/pipeline.lock
          "${install[@]}" --compile-bytecode ci/krepro-*.whl
          "$bin/krepro" toolchain install
          echo "$bin" >> "$GITHUB_PATH"

      # An author accepts a regression with `krepro diff --accept`. Drop a kind to stop failing on it.
      - name: Show what the change does to the objects, and fail if they got worse
        if: github.event_name == 'pull_request'
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: >-
          krepro diff "$BASE...HEAD" --fail-on spills,scratch,occupancy,abi,removed
          --format markdown >> "$GITHUB_STEP_SUMMARY"

      # If you have a shared remote and its credentials, add --remote.
      - name: Audit, and rebuild a sample or, once a week, everything
        if: ${{ !cancelled() }}
        env:
          SAMPLE: ${{ github.event_name == 'schedule' && 'all' || '50' }}
        run: krepro audit --no-data --junit build/audit.xml --rebuild "$SAMPLE" --seed "$GITHUB_RUN_NUMBER"

      # Lint compiles any object that it cannot download.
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
