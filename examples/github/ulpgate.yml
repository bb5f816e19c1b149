# Gates each pull request with ulpgate. Copy it to .github/workflows/ and edit `env` and `runs-on`.
# The runner needs `ulpgate` on its PATH. ulpgate's docs/ci.md explains the rest.
name: ulpgate

on:
  pull_request:
  push:
    branches: [main] # stores the baselines

permissions:
  contents: read

concurrency:
  group: ulpgate-${{ github.event.pull_request.number || github.sha }}
  cancel-in-progress: true

env:
  BUILD: make # builds the plugin, in the root of a checkout; "true" if there is nothing to build
  PLUGIN: build/kernels.so # or a .py file
  SUITE: suite.lua
  REQUIRE: "*/mine" # results that must be there, and not be skipped
  BACKEND: cuda # never auto, which takes the host if the GPU is lost
  GATE: error,time # add bits to forbid any change of an output
  GPU_LOCK: /run/lock/ulpgate-gpu.lock # the same file for every job that uses this GPU

defaults:
  run:
    shell: bash

jobs:
  gate:
    # This keeps an honest fork off the runner. Only the repository's settings keep a hostile one off.
    if: github.event_name == 'push' || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [self-hosted, linux] # add your GPU's label
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          path: new
          fetch-depth: 2
          persist-credentials: false

      # A pull request is checked out merged, so its first parent is the base. One that adds the suite has no base.
      - name: Find the base
        id: find
        run: |
          rm -rf results && mkdir results
          if [[ $GITHUB_EVENT_NAME == pull_request ]] && git -C new cat-file -e "HEAD^:$SUITE"; then
            echo "base=$(git -C new rev-parse HEAD^)" >>"$GITHUB_OUTPUT"
          fi
          machine=$({
            ulpgate --version
            echo "$BACKEND $SUITE $PLUGIN"
            [[ $BACKEND != cuda ]] || nvidia-smi --query-gpu=name,driver_version --format=csv
          } | sha256sum)
          echo "machine=${machine::16}" >>"$GITHUB_OUTPUT"

      - uses: actions/checkout@v6
        if: steps.find.outputs.base
        with:
          ref: ${{ steps.find.outputs.base }}
          path: base
          persist-credentials: false

      - name: Build
        env:
          BASE: ${{ steps.find.outputs.base }}
        run: |
          for tree in new ${BASE:+base}; do
            (cd "$tree" && bash -ec "$BUILD")
          done

      - uses: actions/cache/restore@v5
        if: steps.find.outputs.base
        with:
          path: results/base.h5
          key: ulpgate-${{ steps.find.outputs.machine }}-${{ steps.find.outputs.base }}

      - name: Judge the base, if no baseline is stored
        if: steps.find.outputs.base && !hashFiles('results/base.h5')
        run: |
          flock --close "$GPU_LOCK" ulpgate run "base/$SUITE" --plugin "base/$PLUGIN" --backend "$BACKEND" \
            --no-timing -o results/base.h5 || (($? == 1)) # the base's own failures are not this change's

      - name: Judge, and time in rounds paired with the base's build
        env:
          BASE: ${{ steps.find.outputs.base }}
        run: |
          flock --close "$GPU_LOCK" ulpgate run "new/$SUITE" --plugin "new/$PLUGIN" --backend "$BACKEND" \
            ${BASE:+--old-plugin "base/$PLUGIN"} --require "$REQUIRE" -o results/new.h5

      - name: Compare with the base
        if: ${{ !cancelled() && steps.find.outputs.base && hashFiles('results/new.h5') }}
        run: |
          compare() { ulpgate compare results/base.h5 results/new.h5 --gate "$GATE" "$@"; }
          compare --format junit >results/compare.xml || true # the last one gives the status
          compare --format html >results/compare.html || true
          compare | tee -a "$GITHUB_STEP_SUMMARY"

      - name: Report
        if: ${{ !cancelled() && hashFiles('results/new.h5') }}
        run: |
          { echo && ulpgate report results/new.h5; } >>"$GITHUB_STEP_SUMMARY"
          ulpgate report results/new.h5 --format junit >results/report.xml
          ulpgate report results/new.h5 --format html >results/report.html

      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() && hashFiles('results/new.h5') }}
        with:
          name: ulpgate-${{ github.run_attempt }}
          path: results

      - name: Make this run the baseline
        if: github.event_name == 'push'
        run: cp results/new.h5 results/base.h5

      - uses: actions/cache/save@v5
        if: github.event_name == 'push'
        with:
          path: results/base.h5
          key: ulpgate-${{ steps.find.outputs.machine }}-${{ github.sha }}
