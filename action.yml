name: dgl-bot
description: Compares a pull request's benchmarks with its base, in pairs on one machine, and names what got slower.
branding: {icon: activity, color: blue}

inputs:
  tests:
    description: Suites, parts of benchmarks' names or regular expressions, with commas.
    default: all
  affected:
    description: Time only what the change can reach.
    default: "true"
  budget:
    description: How long to measure, such as 20m. The benchmarks that it leaves out are named.
    default: 20m
  threshold:
    description: The least change that counts, such as 5%. By default each suite's own, or 2%.
    default: ""
  memory:
    description: Measure each call's peak memory too.
    default: "false"
  fail-on-regression:
    description: Fail the job if a benchmark is slower, or was not compared.
    default: "false"
  python:
    description: The interpreter that runs the benchmarks, or that their environments are made from.
    default: ""
  token:
    description: Fetches the base, and writes the comment.
    default: ${{ github.token }}

outputs:
  status:
    description: One of succeeded, failed and error.
    value: ${{ steps.run.outputs.status }}
  slower:
    description: How many benchmarks are slower.
    value: ${{ steps.run.outputs.slower }}
  folder:
    description: Holds report.html and comparison.json.
    value: ${{ steps.run.outputs.folder }}
  artifact:
    description: The name under which the workflow for forks looks for that folder.
    value: ${{ steps.run.outputs.artifact }}

runs:
  using: composite
  steps:
    - id: install
      shell: bash
      run: |
        "$(command -v python3 || command -v python)" -I "$GITHUB_ACTION_PATH/action/install.py"
    - id: run
      shell: bash
      env:
        DGL_ACTION_INTERPRETER: ${{ steps.install.outputs.python }}
        DGL_ACTION_TESTS: ${{ inputs.tests }}
        DGL_ACTION_AFFECTED: ${{ inputs.affected }}
        DGL_ACTION_BUDGET: ${{ inputs.budget }}
        DGL_ACTION_THRESHOLD: ${{ inputs.threshold }}
        DGL_ACTION_MEMORY: ${{ inputs.memory }}
        DGL_ACTION_FAIL_ON_REGRESSION: ${{ inputs.fail-on-regression }}
        DGL_ACTION_PYTHON: ${{ inputs.python }}
        DGL_ACTION_TOKEN: ${{ inputs.token }}
        DGL_ACTION_MATRIX: ${{ toJSON(matrix) }}
      run: |
        exec "$DGL_ACTION_INTERPRETER" -I -m dgl_bot action
