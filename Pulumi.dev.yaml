# The site: where stack `dev` installs. Set the password with
#   pulumi config set --secret --path sealift:registry.password
config:
  sealift:registry:
    url: registry.example.com/knative
  sealift:cluster:
    context: dev
