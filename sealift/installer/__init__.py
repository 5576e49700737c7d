"""`sealift install`: from a bundle to a running stack on the air-gapped host.

`installer` has the workflow. The other modules are its steps:

- `bundle_loader` verifies the bundle, and `stack_selection` chooses the stack.
- `workspace` is the layout of the project directory. `backend`, `passphrase`, `environment` and `installed_kit` set up
  what Pulumi needs there, and `pulumi_cli` runs it.
- `prompts` and `registry_check` collect the site's settings, and `site_settings` reads and writes them.
- `backup` undoes a failed install. `file_history`, `local_edits` and `stack_history` track the installed files.
- `gitignore` keeps secrets out of git.
"""
