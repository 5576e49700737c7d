"""The Knative Operator's Helm chart."""

from sealift.knative.operator_chart import OperatorChart
from sealift.kubernetes.objects import ObjectKey


def test_chart_keys_ignore_names_outside_the_metadata():
    template = (
        b"apiVersion: rbac.authorization.k8s.io/v1\nkind: RoleBinding\nroleRef:\n  name: role\nmetadata:\n"
        b'  namespace: "{{ .Release.Namespace }}"\n{{- if .Values.labels }}\n  labels:\n    name: label\n{{- end }}\n'
        b"  name: binding\n"
    )
    chart = OperatorChart({"knative-operator/templates/rbac.yaml": template})
    assert chart.list_object_keys("operator") == [
        ObjectKey("rbac.authorization.k8s.io", "RoleBinding", "operator", "binding")
    ]
