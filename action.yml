name: Hubbub
description: Test an MCP server with a swarm of simulated users, and fail the job unless the verdict is pass.
branding: {icon: users, color: purple}

inputs:
  command:
    description: "`run`, or `check`, which needs no model."
    default: run
  suite:
    description: The suite file.
    default: hubbub.yaml
  baseline:
    description: A JSON report, or a run reference if `service` is set. Only failures that it lacks fail the job.
  clients:
    description: Comma-separated client names, or `all`. Overrides the suite's clients.
  model:
    description: A litellm model name for every role. Overrides the suite's models.
  service:
    description: The URL of a Hubbub service that executes the run. Set HUBBUB_TOKEN to its API token.
  reply-cache:
    description: >-
      A file to keep with actions/cache. The run reuses its model replies until a request differs, and then rewrites it.
  reports:
    description: The output directory for report.json, junit.xml and summary.md.
    default: hubbub-reports

outputs:
  verdict:
    description: "`pass`, `fail` or `inconclusive`. It is empty if the run could not start."
    value: ${{ steps.run.outputs.verdict }}

runs:
  using: composite
  steps:
    # Do not change the job's PATH: the server under test may need a different Python.
    - id: python
      uses: actions/setup-python@v7
      with:
        python-version: "3.14"
        update-environment: false

    - id: install
      name: Install Hubbub
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        # Outside a hosted runner's tool cache, the interpreter needs LD_LIBRARY_PATH to find libpython.
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        environment="$RUNNER_TEMP/hubbub"
        if [ ! -x "$environment/bin/hubbub" ]; then
          "$PYTHON" -m venv "$environment"
          "$environment/bin/pip" install --quiet --no-compile --require-hashes -r "$GITHUB_ACTION_PATH/requirements/hubbub.txt"
          "$environment/bin/pip" install --quiet --no-deps "$GITHUB_ACTION_PATH"
        fi

    - id: run
      name: Run Hubbub
      shell: bash
      # Pass inputs as environment variables to prevent shell injection.
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_SUITE: ${{ inputs.suite }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_CLIENTS: ${{ inputs.clients }}
        INPUT_MODEL: ${{ inputs.model }}
        INPUT_SERVICE: ${{ inputs.service }}
        INPUT_REPLY_CACHE: ${{ inputs.reply-cache }}
        INPUT_REPORTS: ${{ inputs.reports }}
      run: |
        if [ "$INPUT_COMMAND" != run ] && [ "$INPUT_COMMAND" != check ]; then
          echo "::error::The input 'command' must be run or check."
          exit 2
        fi
        # See the install step. The server under test does not inherit this variable.
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        report_directory=$(mktemp -d "$RUNNER_TEMP/hubbub-XXXXXX")
        arguments=("$INPUT_COMMAND" "${INPUT_SUITE/#-/./-}")
        arguments+=("--json=$report_directory/report.json" "--junit=$report_directory/junit.xml" "--markdown=$report_directory/summary.md")
        [ -z "$INPUT_BASELINE" ] || arguments+=("--baseline=$INPUT_BASELINE")
        [ -z "$INPUT_CLIENTS" ] || arguments+=("--clients=$INPUT_CLIENTS")
        [ -z "$INPUT_MODEL" ] || arguments+=("--model=$INPUT_MODEL")
        [ -z "$INPUT_SERVICE" ] || arguments+=("--service=$INPUT_SERVICE")
        [ -z "$INPUT_REPLY_CACHE" ] || [ "$INPUT_COMMAND" = check ] || arguments+=("--reply-cache=$INPUT_REPLY_CACHE")

        # The output includes text from the server, which the runner must not parse as workflow commands.
        resume_token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
        echo "::stop-commands::$resume_token"
        "$RUNNER_TEMP/hubbub/bin/hubbub" "${arguments[@]}" 2>&1 &
        # Cancelling the job signals only this shell. Forward the signal so that the run stops spending.
        trap 'kill "$!"; wait "$!"' INT TERM
        status=0
        wait "$!" || status=$?
        echo "::$resume_token::"

        if [ -f "$report_directory/summary.md" ]; then
          cat "$report_directory/summary.md" >> "$GITHUB_STEP_SUMMARY"
          mkdir -p -- "$INPUT_REPORTS"
          cp -- "$report_directory"/* "$INPUT_REPORTS"
          verdicts=([0]=pass [1]=fail [3]=inconclusive)
          echo "verdict=${verdicts[status]-}" >> "$GITHUB_OUTPUT"
        fi
        exit "$status"
