"""The bundle: the tar file that transfers images, project files and the kit to the air-gapped host.

- Format: `manifest` (`sealift.json`), `sidecar_files`, `signature`, `sbom`.
- Writing: `workflow.create_bundle` is the entry point. It uses `project_files`, `output_paths`, `baseline`,
  `kit_pins`, `install_script` and `writer`.
- Reading: `reader` opens one bundle, `store` reads images from several, and `verifier` checks every byte.
"""
