name: Audit

on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 3 * * 1"

permissions:
  contents: read

jobs:
  audit:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    env:
      DVC_NO_ANALYTICS: "1"
      KREPRO_TOOLCHAIN_DIR: ${{ github.workspace }}/build/toolchains
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # `krepro diff` and `krepro trace` read the history
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: actions/cache@v5
        with:
          path: build/toolchains
          key: toolchain-${{ hashFiles('workflow/envs/toolchain.lock') }}
      - name: Install
        run: |
          make setup
          echo "$PWD/.venv/bin" >> "$GITHUB_PATH"

      - name: Show what the change does to the objects
        if: github.event_name == 'pull_request'
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: krepro diff "$BASE...HEAD" --format markdown >> "$GITHUB_STEP_SUMMARY"

      # This step needs only git. If you have a shared remote and its credentials, add --remote.
      - name: Audit, and rebuild a sample or, once a week, everything twice
        env:
          SAMPLE: ${{ github.event_name == 'schedule' && 'all' || '50' }}
          REPEAT: ${{ github.event_name == 'schedule' && '2' || '1' }}
        run: >-
          krepro audit --no-data --junit build/audit.xml
          --rebuild "$SAMPLE" --repeat "$REPEAT" --seed "$GITHUB_RUN_NUMBER"

      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: audit
          path: |
            build/audit.xml
            build/rebuild

  newest:
    name: The newest Snakemake and DVC
    if: github.event_name == 'schedule'
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: make test-newest
