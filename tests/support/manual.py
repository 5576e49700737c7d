"""The documentation's pages and examples, for the tests that check and run them."""

import re
import subprocess
import textwrap

from sandbox import REPOSITORY_ROOT
from sandbox.processes import start_supervised_process

PAGES = [REPOSITORY_ROOT / "README.md", REPOSITORY_ROOT / "CHANGELOG.md", *sorted(REPOSITORY_ROOT.glob("docs/*.md"))]

# With these variables, Pulumi's commands run as the examples have them, without a user to confirm.
_UNATTENDED_VARIABLES = {"PULUMI_SKIP_CONFIRMATIONS": "true", "PULUMI_OPTION_SKIP_PREVIEW": "true"}


def list_code_blocks(language, *pages):
    """Return the fenced code blocks of `language` in `pages`, by default in all of `PAGES`."""
    pattern = re.compile(rf"(?ms)^( *)```{language}\n(.*?)^\1```$")
    matches = [*pattern.finditer((REPOSITORY_ROOT / page).read_text()) for page in pages or PAGES]
    return [textwrap.dedent(match[2]) for match in matches]


def get_shell_example(page_name, substring):
    """Return the first shell example with `substring` in docs/`page_name`.md, as a script that exits on any error."""
    examples = [block for block in list_code_blocks("sh", f"docs/{page_name}.md") if substring in block]
    assert examples, f"docs/{page_name}.md has no example with {substring!r}"
    return "".join(f"{{ {line}\n}} || exit\n" for line in examples[0].splitlines())


def run_shell_script(script, working_directory, env, *, expects_failure=False, stdin="", prefix=()):
    """Run `script` with sh, assert that it fails exactly if `expects_failure` is true, and return its output.

    `prefix` is a command that wraps the shell, such as `unshare`.
    """
    command = [*prefix, "/bin/sh", "-c", script]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with start_supervised_process(command, cwd=working_directory, env=env, **pipes) as process:
        output, _ = process.communicate(stdin)
    assert bool(process.returncode) == expects_failure, f"exit code {process.returncode} from:\n{script}\n{output}"
    return output


def run_manual_example(project, page_name, substring, *, expects_failure=False, stdin="", **variables):
    """Run the example that `get_shell_example` selects in the sandbox `project`, with additional `variables`."""
    env = project.env | _UNATTENDED_VARIABLES | variables
    return run_shell_script(
        get_shell_example(page_name, substring), project.path, env, expects_failure=expects_failure, stdin=stdin
    )
