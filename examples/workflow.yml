# Copy this to .github/workflows/hubbub.yml in your server's repository.
# Set the variable HUBBUB_REPOSITORY to Hubbub's repository (OWNER/NAME), and set the secret OPENAI_API_KEY.
name: Hubbub

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: hubbub-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  swarm:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false

      - uses: actions/checkout@v7
        with:
          repository: ${{ vars.HUBBUB_REPOSITORY }}
          path: .hubbub-action
          persist-credentials: false

      - name: Install the server's dependencies
        run: pip install mcp

      - name: Fetch the latest report from main
        id: baseline
        if: github.event_name == 'pull_request'
        uses: actions/cache/restore@v5
        with:
          path: hubbub-reports/report.json
          key: hubbub-${{ github.event.pull_request.base.sha }}
          restore-keys: hubbub-

      - name: Fetch the latest model replies
        uses: actions/cache/restore@v5
        with:
          path: hubbub-replies.zst
          key: replies-v1-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: replies-v1-

      - id: hubbub
        uses: ./.hubbub-action
        with:
          # Pull requests from forks get no secrets, so they run the check, which needs no model.
          command: ${{ secrets.OPENAI_API_KEY && 'run' || 'check' }}
          baseline: ${{ steps.baseline.outputs.cache-matched-key && 'hubbub-reports/report.json' || '' }}
          reply-cache: hubbub-replies.zst
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}

      - name: Save the model replies
        if: ${{ !cancelled() && hashFiles('hubbub-replies.zst') }}
        uses: actions/cache/save@v5
        with:
          path: hubbub-replies.zst
          key: replies-v1-${{ github.run_id }}-${{ github.run_attempt }}

      - name: Save main's report as the baseline
        if: ${{ !cancelled() && github.event_name == 'push' && contains(fromJSON('["pass", "fail"]'), steps.hubbub.outputs.verdict) }}
        uses: actions/cache/save@v5
        with:
          path: hubbub-reports/report.json
          key: hubbub-${{ github.sha }}

      - if: ${{ !cancelled() && steps.hubbub.outputs.verdict }}
        uses: actions/upload-artifact@v7
        with:
          name: hubbub-reports
          path: hubbub-reports
