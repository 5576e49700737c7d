"""The client for the OCI distribution API.

`client` and `repository` make the API calls, which `auth` authorizes with `credentials`. `push` plans a transfer with
`image_status` and `push_plan`, and runs it with `blob_upload` and `upload_session`.
"""
