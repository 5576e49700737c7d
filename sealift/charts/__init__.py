"""The Helm charts of the contents: download, rendering, and their form in `vendor/`."""
