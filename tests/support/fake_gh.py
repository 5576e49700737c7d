"""A fake `gh api` for the comments of one pull request, which it stores in the JSON file $FAKE_GH_COMMENTS.

It supports only the calls of the workflow that `init` writes. The real `jq` evaluates `--jq`.
"""

import argparse
import json
import os
import subprocess
from pathlib import Path

REPOSITORY = "example/platform"
PULL_REQUEST_NUMBER = "7"
BOT_USER = {"login": "github-actions[bot]"}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("command", choices=["api"])
    parser.add_argument("endpoint")
    parser.add_argument("--method", default="GET")
    parser.add_argument("--field")
    parser.add_argument("--jq")
    parser.add_argument("--paginate", action="store_true")
    parser.add_argument("--silent", action="store_true")
    arguments = parser.parse_intermixed_args()
    assert os.environ.get("GH_TOKEN"), "GH_TOKEN is not set"

    comments_file = Path(os.environ["FAKE_GH_COMMENTS"])
    comments = json.loads(comments_file.read_text())
    body = arguments.field and Path(arguments.field.removeprefix("body=@")).read_text()
    path_segments = arguments.endpoint.removeprefix(f"repos/{REPOSITORY}/issues/").split("/")
    match arguments.method, path_segments:
        case "GET", [number, "comments"] if number == PULL_REQUEST_NUMBER:
            subprocess.run(["jq", "--raw-output", arguments.jq, comments_file], check=True)
        case "POST", [number, "comments"] if number == PULL_REQUEST_NUMBER:
            comments.append({"id": len(comments), "user": BOT_USER, "body": body})
        case "PATCH", ["comments", comment_id]:
            comments[int(comment_id)]["body"] = body
        case _:
            raise SystemExit(f"HTTP 404: {arguments.method} {arguments.endpoint}")
    comments_file.write_text(json.dumps(comments))


if __name__ == "__main__":
    main()
