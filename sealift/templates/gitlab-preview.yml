# Runs in the air-gapped network. Posts `pulumi preview --diff` on each merge request.
#
# The runner needs curl, and read access to a directory in which a bundle's install.sh has set up the kit.
# Define these CI/CD variables:
#
#   SEALIFT_DIR                    That directory.
#   PULUMI_BACKEND_URL             The backend with the stack's state. Mask it if it contains a password.
#   PULUMI_CONFIG_PASSPHRASE_FILE  Type "File". The stack's passphrase.
#   KUBECONFIG                     Type "File". Not masked: GitLab cannot mask a value that contains whitespace.
#   GITLAB_TOKEN                   Masked. An access token with the scope "api".
#   SEALIFT_BUNDLE                 Optional. A directory with the bundles whose images are not in the registry yet.
#
# Clear "Protect variable" on each, because ordinary merge request pipelines do not receive protected variables.
# Anyone who can push a branch can then read them, so allow that only for people who may deploy.
pulumi-preview:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  parallel:
    matrix:
      - STACK: [dev]
  variables:
    PULUMI_SKIP_UPDATE_CHECK: "true"
    PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION: "true"
    PULUMI_IGNORE_AMBIENT_PLUGINS: "true"
  before_script:
    - |
      for name in SEALIFT_DIR PULUMI_BACKEND_URL PULUMI_CONFIG_PASSPHRASE_FILE KUBECONFIG GITLAB_TOKEN; do
        if [ -z "$(printenv "$name")" ]; then
          echo "The CI/CD variable $name is not set. Define it, and clear \"Protect variable\"." >&2
          exit 1
        fi
      done
      # A failed upgrade leaves two kits. Use the newer one.
      kit_markers=$(ls -t "$SEALIFT_DIR"/.sealift/kits/*/complete)
      kit_directory=$(dirname "$(echo "$kit_markers" | sed -n 1p)")
      export PATH="$kit_directory/pulumi:$kit_directory/venv/bin:$PATH"
      ln -sfn "$kit_directory/venv" .venv
      # Pulumi finds its plugins below PULUMI_HOME, which it also writes to.
      export PULUMI_HOME="$CI_PROJECT_DIR/.sealift/ci"
      mkdir -p "$PULUMI_HOME"
      ln -sfn "$SEALIFT_DIR/.sealift/pulumi/plugins" "$PULUMI_HOME/plugins"
  script:
    - |
      exit_code=0
      pulumi preview --stack "$STACK" --diff --suppress-outputs --color never --non-interactive \
        > output.txt 2>&1 || exit_code=$?
      # GitLab masks variables only in the job log, so remove the credentials in URLs before they reach the note.
      sed 's#://[^/@ ]*@#://***@#g' output.txt > preview.txt
      cat preview.txt
      # Indentation makes the preview a code block, so GitLab interprets no Markdown or quick action in it.
      { echo "### pulumi preview of $STACK"; echo; head -c 500000 preview.txt | tr -d '\r' | sed 's/^/    /'; } > note.md
      printf 'PRIVATE-TOKEN: %s\n' "$GITLAB_TOKEN" | curl --silent --show-error --fail --output /dev/null --header @- \
        --data-urlencode body@note.md "$CI_API_V4_URL/projects/$CI_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID/notes"
      exit "$exit_code"
