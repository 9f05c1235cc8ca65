name: faqserve nightly gate
description: Gate a model against the last one that passed. The state is kept in the Actions cache.

inputs:
  runner:
    description: What follows `faqserve run`, such as lm-eval, inspect or endpoint.
    default: lm-eval
  arguments:
    description: The runner's flags. Quotes group words, and nothing in them is expanded or run.
    required: true
  margin:
    description: How much worse than the last model that passed this one may be.
    required: true
  max-drift:
    description: How much worse than the series' first model this one may be.
    default: ""
  new-series:
    description: With true, this model becomes the reference, and gets no verdict.
    default: "false"
  replies:
    description: With true, the summary also shows the flipped questions and both models' replies.
    default: "false"
  name:
    description: Sets this gate's state apart from that of others in the repository.
    default: gate
  keep:
    description: How many runs the state keeps.
    default: "365"
  junit:
    description: Where to write the JUnit report.
    default: faqserve-junit.xml

outputs:
  exit-code:
    description: 0 for a pass or a first run, 1 for a fail, 2 for a refusal, 3 for no verdict and 4 for an error.
    value: ${{ steps.gate.outputs.exit-code }}

runs:
  using: composite
  steps:
    - name: Restore the state
      id: restore
      uses: actions/cache/restore@v4
      with:
        path: .faqserve/${{ inputs.name }}
        # An entry can never be changed, so each run has a key of its own, and restores the newest.
        key: faqserve/${{ inputs.name }}/${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: faqserve/${{ inputs.name }}/

    - name: Run the gate
      id: gate
      shell: bash
      env:
        FAQSERVE_DATA: .faqserve/${{ inputs.name }}
        RESTORED: ${{ steps.restore.outputs.cache-matched-key }}
        GATE_RUNNER: ${{ inputs.runner }}
        ARGUMENTS: ${{ inputs.arguments }}
        MARGIN: ${{ inputs.margin }}
        MAX_DRIFT: ${{ inputs.max-drift }}
        NEW_SERIES: ${{ inputs.new-series }}
        REPLIES: ${{ inputs.replies }}
        KEEP: ${{ inputs.keep }}
        JUNIT: ${{ inputs.junit }}
      run: |
        [ -n "$RESTORED" ] || echo "::warning::No earlier state was found, so this run starts a series and has no verdict."
        files=$(mktemp -d)
        flags=(--not-worse-than last-pass --margin "$MARGIN" --summary "$files/summary.md" --junit "$JUNIT")
        [ -z "$MAX_DRIFT" ] || flags+=(--max-drift "$MAX_DRIFT")
        [ "$NEW_SERIES" != true ] || flags+=(--new-series)
        [ "$REPLIES" != true ] || flags+=(--report "$files/with-replies.md")
        code=2
        if xargs printf '%s\0' <<<"$ARGUMENTS" >"$files/words"; then
          while IFS= read -r -d '' word; do flags+=("$word"); done <"$files/words"
          faqserve run "$GATE_RUNNER" "${flags[@]}" && code=0 || code=$?
        fi
        # Without its summary the command has crashed, and then not even an exit code of 1 is a verdict.
        if [ ! -f "$files/summary.md" ]; then
          echo "The gate could not run. The job's log says why." >"$files/summary.md"
          [ "$code" = 2 ] || code=4
        fi
        [ "$code" -le 4 ] || code=4
        cat "$files"/*.md >>"$GITHUB_STEP_SUMMARY"
        echo "exit-code=$code" >>"$GITHUB_OUTPUT"
        [ ! -d "$FAQSERVE_DATA" ] || faqserve prune --keep "$KEEP" || echo "::warning::Old runs were not pruned."

    - name: Save the state
      # A pull request that saved its state would next be compared with its own last push.
      if: >-
        !startsWith(github.event_name, 'pull_request')
        && hashFiles(format('.faqserve/{0}/faqserve.db', inputs.name)) != ''
      uses: actions/cache/save@v4
      with:
        path: .faqserve/${{ inputs.name }}
        key: ${{ steps.restore.outputs.cache-primary-key }}

    - name: Give the verdict
      shell: bash
      env:
        CODE: ${{ steps.gate.outputs.exit-code }}
      run: exit "$CODE"
