# Runs on the connected side, with no secrets. Posts `sealift review` on each pull request, and fails if a stack is
# invalid or a change would be rejected.
name: sealift review
on: pull_request
permissions:
  contents: read
  pull-requests: write
concurrency: # An older run must not overwrite the comment of a newer one.
  group: sealift-review-${{ github.event.pull_request.number }}
  cancel-in-progress: true
jobs:
  review:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"
      - name: Install sealift
        run: python -m pip install -r requirements.txt
      - name: Review the change
        env:
          BASE: origin/${{ github.base_ref }}
        run: |
          exit_code=0
          sealift review --base "$BASE" > review.md || exit_code=$?
          [ -s review.md ] || echo "sealift review failed with exit code $exit_code. See the job's log." > review.md
          cat review.md >> "$GITHUB_STEP_SUMMARY"
          exit "$exit_code"
      # The token of a pull request from another repository cannot comment, so those get only the job summary.
      - name: Post the review
        if: >-
          !cancelled() && hashFiles('review.md') != ''
          && github.event.pull_request.head.repo.full_name == github.repository
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        # The marker identifies this job's comment. `gh pr comment --edit-last` would overwrite that of any workflow.
        run: |
          marker='<!-- sealift-review -->'
          { echo "$marker"; cat review.md; } > comment.md
          issues="repos/$GITHUB_REPOSITORY/issues"
          filter=".[] | select(.user.login == \"github-actions[bot]\" and (.body | startswith(\"$marker\"))) | .id"
          comment_ids=$(gh api --paginate "$issues/$NUMBER/comments" --jq "$filter")
          if [ -n "$comment_ids" ]; then
            gh api --silent --method PATCH "$issues/comments/${comment_ids##*$'\n'}" --field body=@comment.md
          else
            gh api --silent --method POST "$issues/$NUMBER/comments" --field body=@comment.md
          fi
