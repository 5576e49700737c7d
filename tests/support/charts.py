"""Small Helm charts, and access to the sandbox's real helm."""

import os

import yaml

from sandbox import tools

SETTINGS_TEMPLATE = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}-settings}
data:
  values: {{ toJson .Values | quote }}
"""


def add_helm_to_path(monkeypatch):
    """Put the sandbox's helm first on the PATH."""
    monkeypatch.setenv("PATH", str(tools.get_tool_path("helm").parent), prepend=os.pathsep)


def write_chart(directory, text_by_name, version="1.0.0"):
    """Write a chart that is named after `directory`, with a minimal `Chart.yaml` and the files `text_by_name`."""
    metadata = yaml.safe_dump({"apiVersion": "v2", "name": directory.name, "version": version})
    for name, text in {"Chart.yaml": metadata, **text_by_name}.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
