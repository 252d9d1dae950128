# A GitHub Actions workflow: copy it to .github/workflows/. It needs a runner of your own with nestfuse,
# Bambu and Verilator on PATH, the kernels in kernels/, and a baseline that was stored with
#   nestfuse report kernels/*.mlir --tool bambu --format json -o kernels/baseline.json
name: HLS
# A self-hosted runner should not run the code of strangers' pull requests.
on: [push, workflow_dispatch]
permissions:
  contents: read
jobs:
  gate:
    runs-on: [self-hosted, linux]
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - name: Compare with the baseline
        run: >-
          nestfuse report kernels/*.mlir --tool bambu --verify --jobs "$(nproc)"
          --baseline kernels/baseline.json --max-regression 5
          --format markdown >> "$GITHUB_STEP_SUMMARY"
      - name: Write the page, from the cached runs
        if: ${{ !cancelled() }}
        run: nestfuse report kernels/*.mlir --tool bambu --format html -o report.html
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: hls-report
          path: report.html
