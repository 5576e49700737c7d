"""The versions in the kit, which are the ones that sealift's tests run.

Nothing here comes from the connected host's environment. Tests compare these values with `pyproject.toml`,
`requirements.txt` and `sandbox/tools.py`.
"""

REQUIRES_PYTHON = ">=3.15"
PYTHON_VERSION = "3.15.3"
PYTHON_BUILD = "20261215"  # The python-build-standalone release.
PULUMI_VERSION = "3.281.0"  # The CLI. The SDK is the `pulumi` wheel.

# sealift's dependencies, direct and transitive. A provider plugin has the version of its `pulumi-<name>` wheel.
WHEEL_VERSIONS = frozendict(
    {
        "aiohappyeyeballs": "2.7.1",
        "aiohttp": "3.14.5",
        "aiohttp-retry": "2.9.1",
        "aiosignal": "1.4.0",
        "annotated-types": "0.9.0",
        "attrs": "26.2.0",
        "certifi": "2026.10.19.post1",
        "cffi": "2.1.1",
        "charset-normalizer": "3.5.3",
        "click": "8.5.1",
        "cryptography": "51.0.1",
        "debugpy": "1.8.23",
        "dill": "0.4.1",
        "durationpy": "0.12",
        "frozenlist": "1.8.0",
        "googleapis-common-protos": "1.76.0",
        "grpcio": "1.86.1",
        "idna": "3.22",
        "jsonschema": "4.26.0",
        "jsonschema-specifications": "2025.9.1",
        "kubernetes": "37.0.3",
        "markdown-it-py": "4.4.0",
        "mdurl": "0.1.2",
        "multidict": "7.3.0",
        "oauthlib": "4.0.1",
        "opentelemetry-api": "1.46.2",
        "opentelemetry-exporter-otlp-common": "0.67b2",
        "opentelemetry-exporter-otlp-proto-common": "1.46.2",
        "opentelemetry-exporter-otlp-proto-grpc": "1.46.2",
        "opentelemetry-instrumentation": "0.67b2",
        "opentelemetry-instrumentation-grpc": "0.67b2",
        "opentelemetry-proto": "1.46.2",
        "opentelemetry-sdk": "1.46.2",
        "opentelemetry-semantic-conventions": "0.67b2",
        "packaging": "26.4",
        "parver": "1.0.1.post0",
        "pip": "26.3.1",
        "propcache": "0.5.4",
        "protobuf": "6.33.6",
        "psutil": "7.2.2",
        "pulumi": "3.272.0",
        "pulumi-docker": "5.2.0",
        "pulumi-kubernetes": "4.25.0",
        "pycparser": "3.13",
        "pydantic": "2.14.4",
        "pydantic-core": "2.50.5",
        "pygments": "2.21.1",
        "pysocks": "1.7.1",
        "python-dateutil": "4.0.0",
        "pyyaml": "6.0.5",
        "referencing": "0.37.0",
        "requests": "2.34.2",
        "requests-oauthlib": "2.0.0",
        "rich": "15.0.0",
        "rpds-py": "2026.9.1",
        "semver": "3.2.2",
        "typing-extensions": "4.16.0",
        "typing-inspection": "0.4.5",
        "tzdata": "2026.6",
        "urllib3": "2.8.1",
        "websocket-client": "1.9.2",
        "wrapt": "2.5.2",
        "yarl": "1.25.1",
    }
)
