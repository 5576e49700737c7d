encryptionsalt: v1:XWhKvSLSYd4=:v1:pCkfrKUZKirYfEDJ:3nd40cqVd2iXA38cHzilO6nrkHPRsQ==
config:
  sealift:cluster:
    context: sandbox
  sealift:registry:
    url: 127.0.0.1:32933/mirror
    username: puller
    push:
      username: pusher
      password:
        secure: v1:8HnT4oR7Amh1xaO3:rCMxT3DMHIg1ZWXyFtMEnrGPDa5YLDSFVA6irt3QJ6YH9ZZrPGNs
    caFile: certs/registry-32933.pem
    password:
      secure: v1:qRGlOCN7r4uSGlEy:ErP6TmHAPRntmkIs8UKDHolUnOe6gqyh++GIPPOUxBmb+LgvjJ7T
  sealift:secrets:
    password:
      secure: v1:qFdwMx+I3Lh6MOth:0FDFbbgr8wky3YHUlQdwNJ9BlhGAcgE=
  sealift:pullSecrets:
    namespaces:
      - team-a
